"""Submits a Dask graph, as a task for each of its own."""

import inspect
import traceback
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import FIRST_EXCEPTION
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
from dask._task_spec import Alias, DataNode, convert_legacy_graph
from dask.core import flatten
from dask.utils import key_split

from treadle._dask import annotations, shuffles, steps
from treadle._dask.splitting import Call, Splitter
from treadle._dask.translation import Graph, Literals, NeedsClient, Program, Resident, in_order
from treadle._functions import Sharing
from treadle._future import Future
from treadle._options import Options, names_of
from treadle._submitter import Template
from treadle._waiting import wait

if TYPE_CHECKING:
    from treadle._client import Client

# The scheduler learns durations and sizes for each name, and keeps each as long as its client.
_NAME_LIMIT = 1024

_OPTIONS = Options.__optional_keys__ | {"allow_other_workers"}

# Submits a task of steps.run() with those arguments.
_Runner = Callable[[list[object]], Future[Any]]


class _Submitters:
    """Finds the options of each key: the call's, and over them its annotations."""

    def __init__(self, client: "Client", options: Mapping[str, Any], by_key: annotations.ByKey):
        self._client = client
        self._options = {name: options[name] for name in options.keys() & _OPTIONS}
        self._by_key = by_key
        self._names: dict[Hashable, str] = {}  # by the first parts of keys
        self._known: dict[Hashable, _Runner] = {}

    def options_of(self, key: Hashable) -> dict[str, Any]:
        options = self._options | self._by_key.get(key, {})
        if options.pop("allow_other_workers", False):
            options["workers"] = None
        return options

    def copy_inputs_of(self, key: Hashable) -> bool | None:
        options = self.options_of(key) if self._by_key else self._options
        return options.get("copy_inputs")

    def _name_of(self, prefix: Hashable) -> str:
        name, names = key_split(prefix), self._client._dask_names
        if len(names) < _NAME_LIMIT:
            names.add(name)
        return name if name in names else "dask"

    def find(self, key: Hashable, shares_arrays: bool, is_kept: bool) -> _Runner:
        """Unless `is_kept`, the task is cancelled once nothing wants its result."""
        prefix = key[0] if type(key) is tuple else key
        name = self._names.get(prefix) or self._names.setdefault(prefix, self._name_of(prefix))
        kind = name, shares_arrays, is_kept, repr(self.options_of(key)) if self._by_key else ""
        if kind not in self._known:
            options: Any = {"name": name, **self.options_of(key)}
            options["workers"] = names_of(options.get("workers"))
            sharing = Sharing.ARRAYS if shares_arrays else Sharing.NONE
            template = Template(options, None, sharing, cancel_if_unwanted=not is_kept)
            self._known[kind] = template.bind(self._client, steps.run)
        return self._known[kind]


def _guard_shuffles(client: "Client", graph: dict[Hashable, Any], submitters: _Submitters) -> None:
    if not (stores := shuffles.stores_in(graph)):
        return
    users = [key for key, node in graph.items() if key in stores or node.dependencies & stores]
    choices = {frozenset(names_of(submitters.options_of(key).get("workers"))) for key in users}
    shuffles.require_one_host(
        worker
        for worker in client.workers()
        if any(worker.name in names or not names for names in choices)
    )
    shuffles.guard(graph, stores)


def _origin(graph: Graph, key: Hashable) -> Hashable:
    while type(graph[key]) is Alias:
        key = graph[key].target
    return key


class _Submission:
    """One graph's.

    Its tasks are cancelled once nothing wants their results, so they stop when the last ones do.
    If nobody is to wait for those, they are kept: a future that is dropped loses no writes.
    """

    def __init__(
        self, client: "Client", submitters: _Submitters, is_awaited: bool, last: list[Future[Any]]
    ) -> None:
        """The last tasks' futures are added to `last`, but none of a persisted collection's."""
        self._submitters = submitters
        self._is_awaited = is_awaited
        self._last = last
        self._last_keys: set[Hashable] = set()
        self._values: dict[Hashable, Any] = {}  # a future, a Call, or what a DataNode holds
        self._literals = Literals(
            client, lambda args: submitters.find("literal", False, False)(args)
        )
        self._splitter = Splitter(client, self._literals, last if is_awaited else ())

    def _send(self, key: Hashable, program: Program, result: object) -> Future[Any]:
        is_last = key in self._last_keys
        copy_inputs = self._submitters.copy_inputs_of(key)
        run = self._submitters.find(
            key, copy_inputs is None and not program.may_write, is_last and not self._is_awaited
        )
        future = run(program.arguments(result, copy_inputs is False))
        if is_last:
            self._last.append(future)
        return future

    def _start(self, key: Hashable, node: Any) -> object:
        if type(node) is DataNode:
            return node.value
        if type(node) is Alias:
            return self._values[node.target]
        try:
            program = Program(self._literals)
            return self._send(key, program, program.evaluate(node, self._values))
        except NeedsClient:
            pass
        return self._splitter.split(node, self._values, partial(self._send, key))

    def _outcome(self, key: Hashable) -> object:
        """A future, or else the value if that is for the client alone."""
        value = self._values[key]
        if type(value) is Call and (self._is_awaited or value.is_target):
            return value.outcome
        literal = self._literals.find(self._splitter.for_workers(value))
        if type(literal.form) is Resident:
            return literal.value
        if type(literal.form) is Future:
            return literal.form
        return self._send(key, Program(self._literals), literal)

    def run(self, graph: Graph, wanted: list[Hashable]) -> dict[Hashable, object]:
        """It returns once the workers have all their tasks, and the client has made its calls."""
        order = in_order(graph, wanted)
        self._last_keys = {*wanted, *(_origin(graph, key) for key in wanted)}
        readers = Counter([*wanted, *(key for at in order for key in graph[at].dependencies)])
        values = self._values
        for key in order:
            node = graph[key]
            values[key] = self._start(key, node)
            for dependency in node.dependencies:
                readers[dependency] -= 1
                if readers[dependency] == 0:
                    del values[dependency]  # so that the cluster frees it after its last reader
        self._splitter.finish()
        return {key: self._outcome(key) for key in wanted}

    def close(self) -> None:
        """It gives up its futures, since a traceback may keep it alive."""
        self._values.clear()
        self._literals.clear()
        self._splitter.clear()


def _arrange(keys: Any, values: Mapping[Hashable, object]) -> Any:
    return [_arrange(key, values) for key in keys] if isinstance(keys, list) else values[keys]


def _results(outcomes: Mapping[Hashable, Any]) -> dict[Hashable, object]:
    futures = [outcome for outcome in outcomes.values() if type(outcome) is Future]
    if len(futures) > 1:
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            if error := future.exception():
                raise error
    return {key: each.result() if type(each) is Future else each for key, each in outcomes.items()}


def _compute(
    client: "Client",
    source: Any,
    keys: Any,
    sync: bool,
    options: Mapping[str, Any],
    last: list[Future[Any]],
) -> Any:
    wanted = list(dict.fromkeys(flatten([keys])))
    nodes, by_key = annotations.graph_of(source, wanted, _OPTIONS)
    graph = convert_legacy_graph(nodes)
    submitters = _Submitters(client, {**dask.get_annotations(), **options}, by_key)
    _guard_shuffles(client, graph, submitters)
    with closing(_Submission(client, submitters, sync, last)) as submission:
        outcomes = submission.run(graph, wanted)
    return _arrange(keys, _results(outcomes) if sync else outcomes)


def _clear_frames(error: BaseException) -> None:
    """Our variables in its traceback would keep futures, and so their tasks and values."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        # A generator that has passed an interrupt on may be needed again.
        may_resume = code.co_flags & inspect.CO_GENERATOR and code.co_name != "<genexpr>"
        if frame.f_globals.get("__name__", "").startswith("treadle.") and not may_resume:
            with suppress(RuntimeError):  # it is still running
                frame.clear()


def get(client: "Client", graph: Any, keys: Any, sync: bool, options: Mapping[str, Any]) -> Any:
    last: list[Future[Any]] = []
    try:
        return _compute(client, graph, keys, sync, options, last)
    except BaseException as error:
        _clear_frames(error)
        if not client._session.is_closed:
            client.cancel(last)
        raise
    finally:
        last.clear()


def apply(
    action: str, client: "Client", collections: Any, sync: bool, options: Mapping[str, Any]
) -> Any:
    """Calls dask.compute or dask.persist, with a scheduler that hides the client's own persist."""
    call = partial(getattr(dask, action), scheduler=partial(client.get, sync=sync), **options)
    if isinstance(collections, (list, tuple, set, frozenset)):
        return list(call(*collections))
    return call(collections)[0]
