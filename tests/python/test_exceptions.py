"""A task's exception reaches the client with its type, its attributes and its traceback."""

import json
import subprocess
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pytest

import treadle


class CustomInit(Exception):
    """An exception that cannot be rebuilt by passing its `args` to its class."""

    def __init__(self, code, *, hint):
        super().__init__(f"code {code}")
        self.hint = hint


@dataclass(frozen=True)
class Frozen(Exception):
    code: int


def throw(make):
    raise make()


@pytest.fixture
def error_of(client):
    """A function that raises `make()` in a task, and returns what the client gets."""
    return lambda make: client.submit(throw, make).exception()


def test_an_exception_has_its_type_and_traceback(client):
    def inner():
        try:
            {}["key"]
        except KeyError as error:
            raise FileNotFoundError(2, "gone", "x.txt") from error

    source = client.submit(inner, workers="w1")
    dependents = client.map(str, [source] * 100)
    del source
    for future in dependents[0], dependents[-1], client.submit(str, dependents):
        error = future.exception()
        assert (type(error), error.errno, error.filename) == (FileNotFoundError, 2, "x.txt")
        assert future.status == "error"
        text = str(error.__cause__)
        assert 'task "inner"' in text and "on worker w1" in text and "KeyError: 'key'" in text
        assert f'File "{__file__}"' in text and "raise FileNotFoundError(2" in text
        assert "_executor.py" not in text


def test_failures_that_interleave_keep_their_own_exceptions(client):
    sources = client.map(int, "abc")
    futures = [client.submit(str, source) for _ in range(20) for source in sources]
    assert [str(future.exception())[-2] for future in futures] == [*"abc" * 20]


def test_awkward_exceptions_keep_their_types(error_of):
    error = error_of(lambda: CustomInit(7, hint="h"))
    assert (type(error), str(error), error.hint) == (CustomInit, "code 7", "h")
    assert error_of(lambda: Frozen(7)) == Frozen(7)
    assert error_of(lambda: ValueError("\0\udc80")).args == ("\0\udc80",)
    error = error_of(lambda: OverflowError(threading.Lock()))
    assert type(error) is OverflowError and "lock" in str(error)
    error = error_of(lambda: KeyError("x" * 10**6))
    assert type(error) is KeyError and "xxx [...] xxx" in str(error)


def test_a_task_that_exits_does_not_end_the_client(client):
    with pytest.raises(treadle.TaskError, match="SystemExit: 3"):
        client.submit(sys.exit, 3).result()


class Slotted(Exception):
    __slots__ = ("code", "guard")

    def __new__(cls, *, code):
        return super().__new__(cls)

    def __init__(self, *, code):
        self.code, self.guard = code, threading.Lock()


class Unloadable:
    """An object that can be pickled, but not unpickled."""

    def __reduce__(self):
        return int, ("not a number",)


def test_an_attribute_that_cannot_be_sent_does_not_affect_the_others(error_of):
    def make():
        error = CustomInit(7, hint=np.arange(3))
        error.guard, error.huge, error.broken = threading.Lock(), np.ones(10**6), Unloadable()
        return error

    error = error_of(make)
    assert (type(error), str(error), error.hint.tolist()) == (CustomInit, "code 7", [0, 1, 2])
    assert "_thread" in repr(error.guard) and "array" in error.huge and "<" in error.broken
    error = error_of(lambda: Slotted(code=3))
    assert (type(error), error.code) == (Slotted, 3)


def test_long_text_keeps_both_its_ends(client):
    def build():
        script = "echo first; head -c 100000 /dev/zero; echo last; exit 3"
        subprocess.run(script, shell=True, check=True, capture_output=True)

    error = client.submit(build).exception()
    assert (type(error), error.returncode) == (subprocess.CalledProcessError, 3)
    assert "exit status 3" in str(error) and error.stderr == b""
    assert error.output.startswith(b"first") and error.output.endswith(b"last\n")


@pytest.mark.parametrize(
    "make, fields",
    [
        (lambda: OSError(13, "no", "a", None, "b"), "errno strerror filename filename2"),
        (lambda: OSError(2, "gone"), "errno filename"),
        (lambda: BlockingIOError(11, "later", 5), "characters_written"),
        (lambda: UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"), "object start end reason"),
        (lambda: ImportError("no", name="absent", path="/x"), "name path msg"),
        (lambda: AttributeError("no", name="absent"), "name"),
        (lambda: SyntaxError("bad", ("f.py", 2, 3, "x y")), "filename lineno offset text"),
        (lambda: StopIteration([4]), "value"),
        (lambda: json.JSONDecodeError("bad", "[1,", 3), "msg doc pos lineno"),
    ],
)
def test_built_in_fields_travel(error_of, make, fields):
    error, expected = error_of(make), make()
    assert (type(error), str(error), error.args) == (type(expected), str(expected), expected.args)
    for name in fields.split():
        assert getattr(error, name) == getattr(expected, name)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="there are no groups or notes")
def test_a_group_keeps_its_members(error_of):
    from builtins import ExceptionGroup

    def make():
        inner = ExceptionGroup("inner", [CustomInit(1, hint=threading.Lock()), Slotted(code=2)])
        group = ExceptionGroup("outer", [KeyError("k" * 10**6), inner])
        group.add_note("a note")
        return group

    group = error_of(make)
    assert (type(group), group.message, group.__notes__) == (ExceptionGroup, "outer", ["a note"])
    first, inner = group.exceptions
    assert [*map(type, (first, *inner.exceptions))] == [KeyError, CustomInit, Slotted]
    assert (str(inner.exceptions[0]), inner.exceptions[1].code) == ("code 1", 2)


def test_stop_iteration_from_a_task_does_not_end_a_loop_over_results(client):
    futures = [client.submit(lambda: next(iter(())))]
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(treadle.as_completed(futures, with_results=True))
