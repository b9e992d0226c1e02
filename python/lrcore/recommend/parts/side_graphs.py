"""The caller's graphs among users or among items, read into the model's indices."""

import numpy as np
import scipy.sparse as sp

from ..._ops.csr import as_csr, entry_rows, from_pairs
from ..._ops.graph.weights import symmetrize
from ...data.ids import IdIndex
from ...data.pairs import Given, some_edges


def is_knn(graph: Given) -> bool:
    return isinstance(graph, str) and graph == "knn"


def read_graph(graph: Given, index: IdIndex, role: str) -> tuple[sp.csr_array, IdIndex]:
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
