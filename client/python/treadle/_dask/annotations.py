"""Gets a graph from Dask, together with the annotations of each of its keys.

Dask's own optimisation drops annotations as it fuses layers. So if a graph has annotations that are
task options, this module takes the graph from before that optimisation, and fuses it itself.
"""

import copy
from collections.abc import Hashable, Mapping, Set
from typing import Any

from dask._expr import HLGExpr, _HLGExprSequence
from dask.blockwise import optimize_blockwise
from dask.highlevelgraph import HighLevelGraph

Graph = Mapping[Hashable, Any]
AnnotationsByKey = dict[Hashable, dict[str, Any]]

# The annotation that replaces a layer's own during fusion. Its value is an index into a list.
_INDEX_ANNOTATION = "treadle-kind"


def _unoptimised_graphs(source: Any) -> list[HighLevelGraph]:
    """Returns the layered graphs that `source` was made from, or none if it has other parts too."""
    if isinstance(source, HighLevelGraph):
        return [source]
    parts = source.operands if isinstance(source, _HLGExprSequence) else [source]
    if not all(isinstance(part, HLGExpr) for part in parts):
        return []
    return [part.hlg for part in parts]


def _evaluate(annotations: Mapping[str, Any], key: Hashable) -> dict[str, Any]:
    """Returns a layer's annotations for one key. An annotation may be a function of the key."""
    values = {}
    for name, annotation in annotations.items():
        value = annotation(key) if callable(annotation) else annotation
        if type(value).__name__ != "_AnnotationsTombstone":  # Dask's mark for "not for this key"
            values[name] = value
    return values


def _optimise(
    graph: HighLevelGraph, wanted: list[Hashable], names: Set[str]
) -> tuple[Graph, AnnotationsByKey]:
    """Fuses and culls a graph, but fuses only layers whose annotations are the same.

    Dask merges the annotations that it knows, such as `priority`, and fuses regardless. So each
    layer's annotations are replaced by one that Dask does not know, and therefore has to compare.
    """
    distinct: list[dict[str, Any]] = []
    layers = dict(graph.layers)
    for layer_name, layer in graph.layers.items():
        own = {name: value for name, value in (layer.annotations or {}).items() if name in names}
        if not own:
            continue
        # A function may give different values for two layers' keys, so it never counts as the same.
        if own in distinct and not any(map(callable, own.values())):
            index = distinct.index(own)
        else:
            index = len(distinct)
            distinct.append(own)
        layers[layer_name] = copy.copy(layer)
        layers[layer_name].annotations = {_INDEX_ANNOTATION: index}
    fused = optimize_blockwise(HighLevelGraph(layers, graph.dependencies), keys=wanted)

    nodes: dict[Hashable, Any] = {}
    by_key: AnnotationsByKey = {}
    for layer in fused.cull(set(wanted)).layers.values():
        nodes.update(layer)
        if _INDEX_ANNOTATION in (layer.annotations or {}):
            annotations = distinct[layer.annotations[_INDEX_ANNOTATION]]
            for key in layer:
                by_key.setdefault(key, {}).update(_evaluate(annotations, key))
    return nodes, by_key


def annotated_graph(
    source: Any, wanted: list[Hashable], names: Set[str]
) -> tuple[Graph, AnnotationsByKey]:
    """Returns the graph that computes the `wanted` keys, and its annotations that are in `names`.

    `source` is what Dask passes to a scheduler: a mapping, or an expression.
    """
    graphs = _unoptimised_graphs(source)
    layers = (layer for graph in graphs for layer in graph.layers.values())
    if any(not names.isdisjoint(layer.annotations or ()) for layer in layers):
        return _optimise(HighLevelGraph.merge(*graphs), wanted, names)
    if isinstance(source, Mapping):
        return source, {}
    by_key: AnnotationsByKey = {}
    if not graphs:  # there were no layers to look at, so the expression itself is asked
        for name, values in source.__dask_annotations__().items():
            if name in names:
                for key, value in values.items():
                    by_key.setdefault(key, {})[name] = value
    return source.__dask_graph__(), by_key
