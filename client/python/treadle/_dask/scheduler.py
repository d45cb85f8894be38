"""Submits a Dask graph, as a task for each of its own."""

from collections import Counter
from collections.abc import Hashable, Mapping
from concurrent.futures import FIRST_EXCEPTION
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
from dask._task_spec import Alias, DataNode, convert_legacy_graph
from dask.core import flatten
from dask.utils import key_split

from treadle._dask import shuffles, steps
from treadle._dask.translation import Literals, Program, in_order
from treadle._future import Future
from treadle._options import Options, names_of
from treadle._submitter import Submitter
from treadle._waiting import wait

if TYPE_CHECKING:
    from treadle._client import Client

# The scheduler learns durations and sizes for each name, and keeps each as long as its client.
_NAME_LIMIT = 1024

# Dask's own tasks that write to their inputs. pad() hands them to a function that is meant to.
_WRITERS = frozenset({"pad"})

_OPTIONS = Options.__optional_keys__ | {"allow_other_workers"}


class _Submitters:
    """Finds the options of each key: the call's, and over them its annotations."""

    def __init__(self, client: "Client", options: Mapping[str, Any], by_key: Mapping[str, Any]):
        self._client = client
        self._options = {name: options[name] for name in options.keys() & _OPTIONS}
        self._by_key = [(name, by_key[name]) for name in by_key.keys() & _OPTIONS]
        self._known: dict[tuple[str, str], Submitter[Future[Any]]] = {}

    def options_of(self, key: Hashable) -> dict[str, Any]:
        options = self._options | {name: own[key] for name, own in self._by_key if key in own}
        if options.pop("allow_other_workers", False):
            options["workers"] = None
        return options

    def find(self, key: Hashable) -> Submitter[Future[Any]]:
        name, names = key_split(key[0] if type(key) is tuple else key), self._client._dask_names
        if len(names) < _NAME_LIMIT:
            names.add(name)
        name = name if name in names else "dask"
        kind = name, repr(self.options_of(key)) if self._by_key else ""
        if kind not in self._known:
            writes = not _WRITERS.isdisjoint(name.split("-"))
            options: Any = {"name": name, "copy_inputs": writes, **self.options_of(key)}
            self._known[kind] = self._client.options(**options)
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


def _submit(
    client: "Client", source: Any, wanted: list[Hashable], options: Mapping[str, Any]
) -> dict[Hashable, Future[Any]]:
    is_plain = isinstance(source, Mapping)
    graph = convert_legacy_graph(source if is_plain else source.__dask_graph__())
    annotations = {} if is_plain else source.__dask_annotations__()
    submitters = _Submitters(client, {**dask.get_annotations(), **options}, annotations)
    _guard_shuffles(client, graph, submitters)
    order = in_order(graph, wanted)
    readers = Counter([*wanted, *(key for reader in order for key in graph[reader].dependencies)])
    literals = Literals(client, submitters.find("literal"))
    values: dict[Hashable, Any] = {}  # a future, or what a DataNode holds

    def run(key: Hashable, node: object) -> Future[Any]:
        arguments = Program(literals).arguments_for(node, values)
        return submitters.find(key).submit(steps.run, *arguments)

    def future_of(key: Hashable) -> Future[Any]:
        value = values[key]
        found = literals.find(value)
        return found if isinstance(found, Future) else run(key, DataNode(key, value))

    try:
        for key in order:
            node = graph[key]
            if type(node) is DataNode:
                values[key] = node.value
            elif type(node) is Alias:
                values[key] = values[node.target]
            else:
                values[key] = run(key, node)
            for dependency in node.dependencies:
                readers[dependency] -= 1
                if readers[dependency] == 0:
                    del values[dependency]  # so that the cluster frees it after its last reader
        return {key: future_of(key) for key in wanted}
    finally:
        values.clear()  # which a traceback would keep


def _arrange(keys: Any, values: Mapping[Hashable, object]) -> Any:
    return [_arrange(key, values) for key in keys] if isinstance(keys, list) else values[keys]


def _results(futures: Mapping[Hashable, Future[Any]]) -> dict[Hashable, object]:
    if len(futures) > 1:
        for future in wait(futures.values(), return_when=FIRST_EXCEPTION).done:
            if error := future.exception():
                raise error
    return {key: future.result() for key, future in futures.items()}


def get(client: "Client", graph: Any, keys: Any, sync: bool, options: Mapping[str, Any]) -> Any:
    futures = _submit(client, graph, list(dict.fromkeys(flatten([keys]))), options)
    if not sync:
        return _arrange(keys, futures)
    try:
        return _arrange(keys, _results(futures))
    except BaseException:
        if not client._session.is_closed:
            client.cancel(futures.values())
        raise


def apply(
    action: str, client: "Client", collections: Any, sync: bool, options: Mapping[str, Any]
) -> Any:
    """Calls dask.compute or dask.persist, with a scheduler that hides the client's own persist."""
    call = partial(getattr(dask, action), scheduler=partial(client.get, sync=sync), **options)
    if isinstance(collections, (list, tuple, set, frozenset)):
        return list(call(*collections))
    return call(collections)[0]
