"""Submits a Dask graph, with a Treadle task for each of its nodes.

The nodes are submitted in depth-first order, each with the futures of its dependencies, so
Treadle's scheduler does all the scheduling. The client drops a node's future once it has submitted
the node's last reader, which lets the cluster free the value as soon as that reader has run.

The tasks whose values were asked for are the graph's *output tasks*. Every other task is submitted
with `cancel_if_unwanted`, so cancelling the output tasks stops the whole graph.
"""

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
from treadle._dask.annotations import AnnotationsByKey
from treadle._dask.literals import ClientOnly, Literals, NeedsClient, StepSubmitter
from treadle._dask.splitting import Call, Splitter
from treadle._dask.translation import Graph, TaskBuilder, in_order
from treadle._definitions import Sharing
from treadle._future import Future
from treadle._options import OPTION_NAMES, worker_names
from treadle._submitter import TaskTemplate
from treadle._waiting import wait

if TYPE_CHECKING:
    from treadle._client import Client

# Treadle's scheduler keeps estimates for each task name for as long as the client lives. So once a
# client's Dask tasks have had this many names, further ones are all named "dask".
_NAME_LIMIT = 1024

_OPTION_NAMES = OPTION_NAMES | {"allow_other_workers"}


class _Submitters:
    """Gives each key of a graph its options, and shares one submitter among keys with the same."""

    def __init__(
        self, client: "Client", options: Mapping[str, Any], annotations_by_key: AnnotationsByKey
    ) -> None:
        self._client = client
        self._options = {name: options[name] for name in options.keys() & _OPTION_NAMES}
        self._annotations = annotations_by_key
        self._names: dict[Hashable, str] = {}  # the task name for each first element of a key
        self._submitters: dict[Hashable, StepSubmitter] = {}

    def options_of(self, key: Hashable) -> dict[str, Any]:
        """Returns the options of the whole graph, overridden by the key's annotations."""
        options = self._options | self._annotations.get(key, {})
        if options.pop("allow_other_workers", False):
            options["workers"] = None
        return options

    def copy_inputs_of(self, key: Hashable) -> bool | None:
        options = self.options_of(key) if self._annotations else self._options
        return options.get("copy_inputs")

    def _choose_name(self, key_prefix: Hashable) -> str:
        name = key_split(key_prefix)
        used_names = self._client._dask_task_names
        if len(used_names) < _NAME_LIMIT:
            used_names.add(name)
        return name if name in used_names else "dask"

    def find(self, key: Hashable, shares_arrays: bool, cancel_if_unwanted: bool) -> StepSubmitter:
        """Returns the submitter for a key. With `shares_arrays`, its task reads arrays in place."""
        prefix = key[0] if type(key) is tuple else key
        name = self._names.get(prefix)
        if not name:
            name = self._names[prefix] = self._choose_name(prefix)
        own_options = repr(self.options_of(key)) if self._annotations else ""
        variant = name, shares_arrays, cancel_if_unwanted, own_options
        if variant not in self._submitters:
            options: Any = {"name": name, **self.options_of(key)}
            options["workers"] = worker_names(options.get("workers"))
            template = TaskTemplate(
                options,
                sharing=Sharing.ARRAYS if shares_arrays else Sharing.NONE,
                cancel_if_unwanted=cancel_if_unwanted,
            )
            self._submitters[variant] = template.bind(self._client, steps.run)
        return self._submitters[variant]


def _guard_shuffles(client: "Client", graph: dict[Hashable, Any], submitters: _Submitters) -> None:
    """Refuses a disk shuffle that may run on several machines, and adds checks to any other."""
    stores = shuffles.store_keys(graph)
    if not stores:
        return
    keys = [key for key, node in graph.items() if key in stores or node.dependencies & stores]
    # The `workers` options of those keys. An empty set allows every worker.
    choices = {frozenset(worker_names(submitters.options_of(key).get("workers"))) for key in keys}
    shuffles.require_one_host(
        worker
        for worker in client.workers()
        if any(worker.name in names or not names for names in choices)
    )
    shuffles.add_checks(graph, stores)


def _follow_aliases(graph: Graph, key: Hashable) -> Hashable:
    while type(graph[key]) is Alias:
        key = graph[key].target
    return key


class _Submission:
    """The state of one graph while it is being submitted."""

    def __init__(
        self,
        client: "Client",
        submitters: _Submitters,
        is_awaited: bool,
        output_tasks: list[Future[Any]],
    ) -> None:
        """`is_awaited` says that the caller will wait for the values, as compute() does.

        The futures of the output tasks are added to `output_tasks`, for the caller to cancel after
        an error. Futures that were in the graph already, as a persisted collection's are, are not
        added.
        """
        self._submitters = submitters
        self._is_awaited = is_awaited
        self._output_tasks = output_tasks
        self._output_keys: set[Hashable] = set()
        # What stands for the value of each key that is still needed: a future, a Call or the value.
        self._values: dict[Hashable, Any] = {}

        def submit_literal(args: list[object]) -> Future[Any]:
            return submitters.find("literal", shares_arrays=False, cancel_if_unwanted=True)(args)

        self._literals = Literals(client, submit_literal)
        self._splitter = Splitter(client, self._literals, output_tasks if is_awaited else ())

    def _submit_task(self, key: Hashable, builder: TaskBuilder, result: object) -> Future[Any]:
        is_output = key in self._output_keys
        copy_inputs = self._submitters.copy_inputs_of(key)
        submit = self._submitters.find(
            key,
            shares_arrays=copy_inputs is None and not builder.may_write,
            # An output that nobody waits for must run even if its future is dropped, since its
            # purpose may be to write.
            cancel_if_unwanted=self._is_awaited or not is_output,
        )
        future = submit(builder.finish(result, assume_no_writes=copy_inputs is False))
        if is_output:
            self._output_tasks.append(future)
        return future

    def _start_node(self, key: Hashable, node: Any) -> object:
        """Starts computing a node, and returns what stands for its value."""
        if type(node) is DataNode:
            return node.value
        if type(node) is Alias:
            return self._values[node.target]
        try:
            builder = TaskBuilder(self._literals)
            return self._submit_task(key, builder, builder.walk(node, self._values))
        except NeedsClient:
            pass  # split below, so that an error there does not have this one as its context
        return self._splitter.split(node, self._values, partial(self._submit_task, key))

    def _outcome(self, key: Hashable) -> object:
        """Returns a future for a wanted key, or its value if that is to stay in the client."""
        value = self._values[key]
        if type(value) is Call and (self._is_awaited or value.returned_target):
            return value.outcome
        literal = self._literals.find(self._splitter.operand_for_workers(value))
        if type(literal.form) is ClientOnly:
            return literal.value
        if type(literal.form) is Future:
            return literal.form
        return self._submit_task(key, TaskBuilder(self._literals), literal)

    def run(self, graph: Graph, wanted: list[Hashable]) -> dict[Hashable, object]:
        """Submits all the tasks, makes the client's own calls, and returns each key's outcome."""
        order = in_order(graph, wanted)
        self._output_keys = {*wanted, *(_follow_aliases(graph, key) for key in wanted)}
        reader_counts = Counter(wanted)
        reader_counts.update(dependency for key in order for dependency in graph[key].dependencies)
        values = self._values
        for key in order:
            node = graph[key]
            values[key] = self._start_node(key, node)
            for dependency in node.dependencies:
                reader_counts[dependency] -= 1
                if reader_counts[dependency] == 0:
                    del values[dependency]
        self._splitter.finish()
        return {key: self._outcome(key) for key in wanted}

    def close(self) -> None:
        """Drops all the futures, since a traceback may keep this object alive."""
        self._values.clear()
        self._literals.clear()
        self._splitter.clear()


def _arrange(keys: Any, values: Mapping[Hashable, object]) -> Any:
    """Returns the values in the shape of `keys`, which is a key or nested lists of keys."""
    return [_arrange(key, values) for key in keys] if isinstance(keys, list) else values[keys]


def _fetch(outcomes: Mapping[Hashable, Any]) -> dict[Hashable, object]:
    """Replaces the futures by their values. It raises as soon as any of them fails."""
    futures = [outcome for outcome in outcomes.values() if type(outcome) is Future]
    if len(futures) > 1:
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            if error := future.exception():
                raise error
    return {
        key: outcome.result() if type(outcome) is Future else outcome
        for key, outcome in outcomes.items()
    }


def _run_graph(
    client: "Client",
    source: Any,
    keys: Any,
    sync: bool,
    options: Mapping[str, Any],
    output_tasks: list[Future[Any]],
) -> Any:
    wanted = list(dict.fromkeys(flatten([keys])))
    nodes, annotations_by_key = annotations.annotated_graph(source, wanted, _OPTION_NAMES)
    graph = convert_legacy_graph(nodes)
    submitters = _Submitters(client, {**dask.get_annotations(), **options}, annotations_by_key)
    _guard_shuffles(client, graph, submitters)
    with closing(_Submission(client, submitters, sync, output_tasks)) as submission:
        outcomes = submission.run(graph, wanted)
    return _arrange(keys, _fetch(outcomes) if sync else outcomes)


def _clear_frames(error: BaseException) -> None:
    """Clears the variables of this package's frames in a traceback.

    They would keep futures alive for as long as the exception, and with them tasks and values.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        # Clearing a generator's frame closes it, and _signals's generator must go on running.
        may_resume = code.co_flags & inspect.CO_GENERATOR and code.co_name != "<genexpr>"
        if frame.f_globals.get("__name__", "").startswith("treadle.") and not may_resume:
            with suppress(RuntimeError):  # the frame is still running
                frame.clear()


def get(client: "Client", graph: Any, keys: Any, sync: bool, options: Mapping[str, Any]) -> Any:
    """Does the work of Client.get(). Any error, including Ctrl-C, cancels the rest of the graph."""
    output_tasks: list[Future[Any]] = []
    try:
        return _run_graph(client, graph, keys, sync, options, output_tasks)
    except BaseException as error:
        _clear_frames(error)
        if not client._session.is_closed:
            client.cancel(output_tasks)
        raise
    finally:
        output_tasks.clear()


def _call_dask(
    function: Callable[..., Any],
    client: "Client",
    collections: Any,
    sync: bool,
    options: Mapping[str, Any],
) -> Any:
    """Calls dask.compute() or dask.persist() on one collection, or on a container of them."""
    # Given the bound method itself, dask.persist() would find the client and call its persist().
    call = partial(function, scheduler=partial(client.get, sync=sync), **options)
    if isinstance(collections, (list, tuple, set, frozenset)):
        return list(call(*collections))
    return call(collections)[0]


def compute(client: "Client", collections: Any, sync: bool, options: Mapping[str, Any]) -> Any:
    """Does the work of Client.compute()."""
    return _call_dask(dask.compute, client, collections, sync, options)


def persist(client: "Client", collections: Any, options: Mapping[str, Any]) -> Any:
    """Does the work of Client.persist()."""
    return _call_dask(dask.persist, client, collections, sync=False, options=options)
