"""The caller's graphs among users or among items, read into the model's indices."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from ..._linalg.blocks import require_local
from ..._ops.csr import as_csr, entry_rows, from_pairs
from ..._ops.devices import require_host
from ..._ops.graph.weights import symmetrize
from ..._ops.ratings.side import Side
from ..._solvers.als.graphs import Graphs
from ...data.ids import IdIndex
from ...data.pairs import Given, some_edges
from .history import History


def read_graphs(known: History, given: Sequence[Given], device: str) -> tuple[History, Graphs]:
    """The history with any ids that only the graphs name, and both graphs in its indices."""
    graphs = list(given)
    for side, graph in zip(Side, given, strict=True):
        if isinstance(graph, str) and graph == "knn":
            require_host(device, f'{side.noun}_graph="knn"')
            reason = 'a "knn" graph needs the ratings on one machine; pass a table of edges'
            require_local(known.matrix, reason)
        elif graph is not None:
            graphs[side], index = _read_graph(graph, known[:2][side], side.noun)
            known = known.with_ids(*side.first((index, ())))
    return known, graphs


def _read_graph(graph: Given, index: IdIndex, role: str) -> tuple[sp.csr_array, IdIndex]:
    """Symmetric weights without self edges, and `index` with any ids that only the graph has."""
    name = f"{role}_graph"
    if sp.issparse(graph):
        if graph.shape != (len(index), len(index)):
            raise ValueError(
                f"{name} has shape {graph.shape}, which does not match the {len(index):,} {role}s "
                "of the ratings; an edge table of ids matches any subset, such as a fold"
            )
        pairs = as_csr(graph, np.float64)
        sources, targets, weights = entry_rows(pairs), pairs.indices, pairs.data
    else:
        edges = some_edges(graph, name)
        ends = (edges.user_index, edges.item_index)
        if len(edges) and all(index.lookup(end).max() < 0 for end in ends):
            raise ValueError(f"{name} does not match the ratings: it has none of their {role} ids")
        index = index.extended(ends[0]).extended(ends[1])
        sources = index.lookup(ends[0])[edges.user_codes]
        targets, weights = index.lookup(ends[1])[edges.item_codes], edges.values
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{name}'s weights must be finite and not negative")
    weights = (weights / (weights.max(initial=0) or 1)).astype(np.float32)
    kept = np.flatnonzero((sources != targets) & (weights > 1e-30))
    kept = kept[np.argsort(weights[kept])]  # so that the last of a repeated edge is its largest
    shape = (len(index), len(index))
    return symmetrize(from_pairs(sources[kept], targets[kept], weights[kept], shape)), index
