"""Gets a graph from Dask with each task's annotations, which Dask's own optimisation would drop."""

import copy
from collections.abc import Hashable, Mapping, Set
from typing import Any

from dask._expr import HLGExpr, _HLGExprSequence
from dask.blockwise import optimize_blockwise
from dask.highlevelgraph import HighLevelGraph

Graph = Mapping[Hashable, Any]
ByKey = dict[Hashable, dict[str, Any]]

_KIND = "treadle-kind"


def _layered(source: Any) -> list[HighLevelGraph]:
    """The graphs as they were before they were optimised."""
    if isinstance(source, HighLevelGraph):
        return [source]
    parts = source.operands if isinstance(source, _HLGExprSequence) else [source]
    return [part.hlg for part in parts] if all(isinstance(p, HLGExpr) for p in parts) else []


def _for_key(annotations: Mapping[str, Any], key: Hashable) -> dict[str, Any]:
    values = {name: value(key) if callable(value) else value for name, value in annotations.items()}
    # That is how Dask marks the keys that an annotation is not for.
    return {n: v for n, v in values.items() if type(v).__name__ != "_AnnotationsTombstone"}


def _optimise(
    graph: HighLevelGraph, wanted: list[Hashable], names: Set[str]
) -> tuple[Graph, ByKey]:
    """Fuses only layers whose annotations are the same.

    Dask would merge those that it knows, so it gets one that it does not know in their place.
    """
    kinds: list[dict[str, Any]] = []
    layers = dict(graph.layers)
    for name, layer in graph.layers.items():
        if own := {k: v for k, v in (layer.annotations or {}).items() if k in names}:
            if own not in kinds or any(map(callable, own.values())):
                kinds.append(own)
            layers[name] = copy.copy(layer)
            last = len(kinds) - 1
            layers[name].annotations = {_KIND: last if kinds[last] is own else kinds.index(own)}
    fused = optimize_blockwise(HighLevelGraph(layers, graph.dependencies), keys=wanted)

    tasks: dict[Hashable, Any] = {}
    by_key: ByKey = {}
    for layer in fused.cull(set(wanted)).layers.values():
        tasks.update(layer)
        if _KIND in (layer.annotations or {}):
            for key in layer:
                by_key.setdefault(key, {}).update(_for_key(kinds[layer.annotations[_KIND]], key))
    return tasks, by_key


def graph_of(source: Any, wanted: list[Hashable], names: Set[str]) -> tuple[Graph, ByKey]:
    """`source` is what Dask gives a scheduler. Only annotations with those names count."""
    graphs = _layered(source)
    layers = (layer for graph in graphs for layer in graph.layers.values())
    if any(not names.isdisjoint(layer.annotations or ()) for layer in layers):
        return _optimise(HighLevelGraph.merge(*graphs), wanted, names)
    if isinstance(source, Mapping):
        return source, {}
    by_key: ByKey = {}
    for name, values in ({} if graphs else source.__dask_annotations__()).items():
        for key, value in values.items() if name in names else ():
            by_key.setdefault(key, {})[name] = value
    return source.__dask_graph__(), by_key
