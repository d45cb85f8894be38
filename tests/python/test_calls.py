"""The rule of docs/python.md for what a call means.

A call gives the result that it would give if its function and arguments were copied at submit, and
that one task had the copy to itself.
"""

import abc
import collections
import dataclasses
import decimal
import enum
import functools
import multiprocessing
import os
import random
import select
import signal
import sys
import time
import typing

import numpy as np
import pytest

import treadle

FLAG = 1


@pytest.fixture
def run(client):
    """A function that runs each call in the same executor, where leftovers would show."""
    return lambda function, *args: client.submit(function, *args, workers="w0").result()


# ---- Classes ----


def test_a_class_is_as_it_was_at_submit(run):
    class Config:
        rate = 0

    class Derived(Config):
        pass

    def look():
        return Derived.rate, hasattr(Config, "extra")

    for Config.rate in 1, 2, 1, True:
        assert repr(run(look)) == repr((Config.rate, False))
    Config.extra = None
    assert run(look) == (True, True)
    del Config.extra
    Derived.rate = 5
    assert run(look) == (5, False)
    Derived.rate = Config.rate
    assert run(look) == (True, False)


def test_a_task_leaves_nothing_in_a_class(run):
    class Counter:
        count, seen = 0, []

    def bump(_=None):
        Counter.count += 1
        Counter.seen.append(hasattr(Counter, "mark"))
        Counter.mark = None
        return Counter.count, Counter.seen

    def bump_through(instance):
        type(instance).count += 1
        return instance.count

    for _ in range(2):
        assert run(lambda: Counter.count) == 0
        assert run(bump) == run(bump, Counter()) == (1, [False])
        assert run(bump_through, Counter()) == 1


def test_a_result_changes_no_class_of_the_client(client, run):
    subclasses = []

    class Base:
        def __init_subclass__(cls):
            subclasses.append(cls)

    class Model(Base):
        rate = 1

        def method(self):
            pass

    method, future = Model.method, client.submit(Model)
    treadle.wait(future)
    Model.rate = 2
    assert type(future.result()) is Model
    assert (Model.rate, Model.method, subclasses) == (2, method, [Model])

    # The call's version of the class is newer than the input's, and they are one class.
    assert run(lambda model: (model.rate, type(model) is Model), future) == (2, True)
    assert run(lambda old, new: (new.rate, type(old) is type(new)), future, Model()) == (2, True)
    assert run(lambda model: model.rate, future) == 1


def test_a_class_keeps_its_identity_in_an_executor(run):
    class Mode(enum.Enum):
        FAST = 1

    @dataclasses.dataclass(slots=True)
    class Point:
        x: int
        tags: list[Mode] = dataclasses.field(default_factory=list)

    class Shape(abc.ABC):
        @abc.abstractmethod
        def area(self): ...

    def compare(_):
        mode, point, kind = treadle.executor_state(Mode.FAST, lambda: (Mode.FAST, Point(1), Shape))
        return mode is Mode.FAST, point == Point(1), kind is Shape, Point(2)

    for argument in None, np.ones(1), Point(3):
        assert run(compare, argument) == (True, True, True, Point(2))


def test_every_kind_of_class_travels_both_ways(run):
    Item = typing.TypeVar("Item")

    class Pair(typing.NamedTuple):
        left: int
        right: str = "r"

    class Row(typing.TypedDict):
        name: str

    class Box(typing.Generic[Item]):
        __slots__ = ("__item",)

        def __init__(self, item):
            self.__item = item

        def __eq__(self, other):
            return self.__item == other.__item

    class Colour(enum.IntFlag):
        RED, BLUE = 1, 2

    @dataclasses.dataclass(frozen=True, order=True)
    class Version:
        major: int

    Legacy = collections.namedtuple("Legacy", "a b")
    for value in Pair(1), Legacy(1, 2), Box(3), Colour.RED | Colour.BLUE, Version(1), Row, Pair:
        for _ in range(2):
            results = run(lambda given, captured=value: (given, captured), value)
            assert results == (value, value) and {*map(type, results)} == {type(value)}


def test_a_class_keeps_its_own_attribute_even_if_a_base_has_the_same_value(run):
    class Left:
        _count, pick = 0, "left"

    class Right:
        pick = "right"

    class Both(Left, Right):
        _count, pick = 0, Right.pick

    def bump():
        Both._count += 1
        return Both._count, Both.pick

    assert [run(bump) for _ in range(3)] == [(1, "right")] * 3


def test_class_attributes_from_executor_state_and_the_set_up_hook_last(cluster):
    weights = None

    class Model:
        table = None

        def __init__(self):
            nonlocal weights
            weights, type(self).table = 5, [6]

        def __call__(self):
            return weights, self.table

    def set_up():
        Model.path = "here"

    def serve():
        return Model.table, Model.path, treadle.executor_state("model", Model)()

    with treadle.Client(cluster, setup=set_up) as client:
        results = [client.submit(serve, workers="w0").result() for _ in range(3)]
    assert results == [(None, "here", (5, [6]))] * 3


# ---- Functions ----


def stateful_functions():
    """Returns functions that each change some state of their own, and return what they found."""
    count, items, table, array, large = 0, [], {"old": 1}, np.zeros(3), np.zeros(100_000)
    generator, context = np.random.default_rng(1), decimal.Context(prec=3)

    def by_cell():
        nonlocal count
        count += 1
        return count

    def by_default(seen=[]):  # noqa: B006
        seen.append(1)
        return len(seen)

    def by_attribute():
        by_attribute.calls = getattr(by_attribute, "calls", 0) + 1
        return by_attribute.calls

    def by_new_global():
        globals().setdefault("made_by_a_task", []).append(1)
        return len(made_by_a_task)  # noqa: F821

    def by_global():
        global FLAG
        seen, FLAG = repr(FLAG), float(FLAG)  # an equal value, but a different object
        return seen

    def by_renamed_key():
        keys = [*table]
        table["new"] = table.pop(keys[0])
        return keys

    class Tally:
        def __init__(self):
            self.total = 0

        def __call__(self):
            self.total += 1
            return self.total

        @functools.cached_property
        def first(self):
            return self()

    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    class Planet(enum.Enum):
        EARTH = 6, []

        def __init__(self, mass, moons):
            self.mass, self.moons = mass, moons

    @functools.singledispatch
    def show(value):
        return "other"

    show.register(int, lambda value: show.register(str, len) and "int")

    return {
        "enum": lambda: (Planet.EARTH.mass, Planet.EARTH.moons.append(1), len(Planet.EARTH.moons)),
        "dispatcher": lambda: (show("a"), show(1)),
        "cell": by_cell,
        "default": by_default,
        "attribute": by_attribute,
        "new global": by_new_global,
        "global": by_global,
        "renamed key": by_renamed_key,
        "list": lambda: items.append(1) or len(items),
        "array": lambda: np.add(array, 1, out=array)[0],
        "large array": lambda: np.add(large, 1, out=large)[0],
        "array's shape": lambda: (array.shape, setattr(array, "shape", (1, 3))),
        "context": lambda: (context.prec, setattr(context, "prec", 9)),
        "generator": lambda: generator.random(),
        "callable object": Tally(),
        "bound method": Tally().__call__,
        "built-in method": [1, 2, 3, 4].pop,
        "partial": functools.partial(next, iter([1, 2, 3, 4])),
        "cached property": lambda tally=Tally(): (tally.first, tally()),  # noqa: B008
        "cached function": lambda: (fibonacci(30), tuple(fibonacci.cache_info())),
    }


@pytest.mark.parametrize("kind", stateful_functions())
def test_a_task_leaves_nothing_in_its_function(client, run, kind):
    function = stateful_functions()[kind]
    results = [run(function) for _ in range(3)]
    results += client.gather(client.map(lambda _: function(), range(3), workers="w0"))
    results += client.gather(client.map(lambda f: f(), [function] * 3, workers="w0"))
    assert results == [function()] * 9
    globals().pop("made_by_a_task", None)
    globals()["FLAG"] = 1


def test_copies_of_closures_still_share_their_variable(run):
    count = 0

    def bump():
        nonlocal count
        count += 1

    def read():
        return count

    assert [run(lambda: (bump(), bump(), read())[2]) for _ in range(2)] == [2, 2]
    assert run(lambda bump, read: (bump(), read())[1], bump, read) == 1


def test_an_argument_that_the_function_refers_to_is_one_object_with_it(client, run):
    missing, items = object(), []

    def look(first, second=None):
        items.append(1)
        return first is missing, second

    assert run(look, missing, items) == (True, [1])
    assert client.gather(client.map(look, [0, missing], second=items)) == [
        (False, [1]),
        (True, [1]),
    ]


def test_a_large_table_that_a_task_has_changed_is_not_used_again(client):
    table = {f"key {i}": i for i in range(10_000)}

    def look(writes):
        seen = table["key 5"]
        if writes:
            table["key 5"] = float(seen)
        return repr(seen)

    assert client.gather(client.map(look, [0, 0, 1, 0, 1, 1, 0], workers="w0")) == ["5"] * 7


def test_walking_a_function_runs_no_code_of_the_objects_that_it_carries(run):
    class Tree(dict):
        def __getattr__(self, name):
            if name.startswith("__") and name != "__name__":
                raise AttributeError(name)
            return self.setdefault(name, Tree())

    tree = Tree(a=1)
    assert run(lambda: [*tree]) == [*tree] == ["a"]


def test_a_global_generator_gives_each_task_new_numbers(client):
    from numpy.random import random as numpy_random

    for draw in numpy_random, random.random, random.uniform:
        args = (0, 1) if draw == random.uniform else ()
        futures = [client.submit(draw, *args) for _ in range(5)]
        futures += client.map(lambda _, draw=draw, args=args: draw(*args), range(5))
        futures += client.map(lambda draw, args: draw(*args), [draw] * 5, [args] * 5)
        assert len(set(client.gather(futures))) == 15


def test_functions_past_the_limit_of_definitions_still_run(cluster):
    with treadle.Client(cluster) as client:
        client._functions._bytes_left = 0
        for size in 10, 5000, 100_000:
            text = "x" * size
            futures = client.map(lambda i, text=text: len(text) + i, range(3), workers="w0")
            futures += [client.submit(lambda x, text=text: len(text) + x, futures[0], workers="w0")]
            assert client.gather(futures) == [size, size + 1, size + 2, 2 * size]


# ---- Modules ----


def test_modules_are_as_the_client_had_them_at_submit(run_script, tmp_path):
    (tmp_path / "inner.py").write_text("def version(): return 1")
    (tmp_path / "outer.py").write_text("import inner\ndef version(_=0): return inner.version()")
    output, _ = run_script(
        """
        import importlib, os, pathlib, sys, time, treadle
        sys.dont_write_bytecode = True
        import inner, outer
        client = treadle.Client()
        source = pathlib.Path(inner.__file__)
        gate = source.with_name("gate")

        def everywhere(*args):
            return [client.submit(outer.version, *args, workers=name) for name in ("w0", "w1")]

        def wait_for_gate():
            while not gate.exists():
                time.sleep(0.002)

        print(client.submit(outer.version, workers="w0").result())
        source.write_text("def version(): return 22")
        print(*client.gather(everywhere()))
        queued = everywhere(client.submit(wait_for_gate))
        importlib.reload(inner)
        reloaded = everywhere()
        gate.touch()
        print(*client.gather(queued + reloaded))

        source.write_text("def version(): return 333")
        del sys.modules["inner"], sys.modules["outer"]
        import outer
        source.unlink()
        print(*client.gather(everywhere()))
        """
    )
    assert output.splitlines() == ["1", "1 1", "1 1 22 22", "333 333"]


def test_an_import_that_fails_changes_nothing(run_script, tmp_path):
    (tmp_path / "broken.py").write_text("raise ImportError")
    (tmp_path / "helper.py").write_text(
        "import functools, os\n"
        "class Model:\n"
        "    @classmethod\n"
        "    @functools.cache\n"
        "    def load(cls): return os.urandom(8)\n"
    )
    run_script(
        """
        import contextlib, importlib, pathlib, treadle, helper
        pathlib.Path(helper.__file__).write_text("def oops(:")
        client = treadle.Client()
        loaded = client.submit(helper.Model.load, workers="w0").result()
        for attempt in [lambda: __import__("broken"), lambda: importlib.reload(helper)] * 2:
            with contextlib.suppress(ImportError, SyntaxError):
                attempt()
            assert client.submit(helper.Model.load, workers="w0").result() == loaded
        """
    )


def test_the_executor_from_before_a_reload_is_retired(run_script, tmp_path):
    (tmp_path / "helper.py").write_text("")
    run_script(
        """
        import importlib, os, time, treadle, helper
        client = treadle.Client()
        old = client.submit(os.getpid, workers="w0").result()
        importlib.reload(helper)
        assert client.submit(os.getpid, workers="w0").result() != old
        while os.path.exists(f"/proc/{old}"):
            time.sleep(0.005)
        """
    )


# ---- The folder and hashes ----


def test_a_task_runs_in_the_folder_of_its_submit(client, run, tmp_path, monkeypatch, gate):
    futures, opened = [], client.submit(gate)
    for name in "abc":
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        futures += [client.submit(lambda _: os.getcwd(), opened, workers="w0")]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c").rmdir()
    gate.open()
    assert client.gather(futures[:2]) == [str(tmp_path / "a"), str(tmp_path / "b")]
    with pytest.raises(treadle.TaskError, match=f"w0 cannot enter {tmp_path}/c, .*client's folder"):
        futures[2].result()

    run(os.chdir, "/")
    assert run(os.getcwd) == str(tmp_path)
    monkeypatch.chdir(tmp_path / "a")
    (tmp_path / "a").rmdir()
    assert run(abs, -1) == 1
    with pytest.raises(FileNotFoundError):
        run(os.getcwd)


def test_executors_agree_on_hash(client, run_script):
    assert len({client.submit(hash, "abc", workers=name).result() for name in ("w0", "w1")}) == 1
    script = "import treadle; assert treadle.Client().submit(hash, 'abc').result() == hash('abc')"
    run_script(script, PYTHONHASHSEED="77")


# ---- Forks ----


@pytest.mark.parametrize(
    "leave, status",
    [
        (lambda: "child", 0),
        (lambda: sys.exit(7), 7),
        (lambda: os.execvp("no-such-program", ["x"]), 1),
        (lambda: np.ones(100_000), 0),
    ],
)
def test_a_forked_child_publishes_nothing(client, leave, status):
    def fork():
        child = os.fork()
        if child == 0:
            return leave()
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    futures = [client.submit(fork, workers="w0"), *client.map(abs, range(20), workers="w0")]
    assert client.gather(futures) == [status, *range(20)]


def test_a_child_that_outlives_its_task_keeps_its_input(gate, tmp_path, eventually):
    def start(array):
        if treadle.executor_state("child", os.fork) == 0:
            gate()
            (tmp_path / "partial").write_text(str(np.unique(array)))
            (tmp_path / "partial").rename(tmp_path / "seen")

    with (
        treadle.LocalCluster(1, "cpu", memory_limit="8MiB") as cluster,
        treadle.Client(cluster) as client,
    ):
        client.submit(start, np.ones(2 << 20, "u1")).result()
        for _ in range(3):
            treadle.wait(client.scatter([np.full(2 << 20, 9, "u1")] * 3))
        gate.open()
        eventually((tmp_path / "seen").exists)
        assert (tmp_path / "seen").read_text() == "[1]"


def test_a_task_can_terminate_a_child_that_has_not_run_yet(run):
    def fork_and_terminate():
        if (child := os.fork()) == 0:
            select.select([], [], [], 5)
            os._exit(0)
        os.kill(child, signal.SIGTERM)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    assert run(lambda: all(fork_and_terminate() == -signal.SIGTERM for _ in range(50)))


def test_a_task_can_terminate_its_child(run):
    def terminate():
        context = multiprocessing.get_context("fork")
        started = context.Event()
        child = context.Process(target=lambda: (started.set(), time.sleep(1000)))
        child.start()
        started.wait()
        child.terminate()
        child.join()
        return child.exitcode

    assert run(terminate) == -15
