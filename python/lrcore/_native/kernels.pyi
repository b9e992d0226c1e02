# The functions of kernels_baseline, kernels_v3 and kernels_v4; the C++ headers document them.
from collections.abc import Callable
from typing import Any

from numpy import ndarray
from scipy.sparse import csr_array

def load_blas(capsule_of: Callable[[str], object], /) -> None: ...
def thread_limit() -> int: ...
def set_thread_limit(limit: int, /) -> None: ...
def default_threads() -> int: ...
def release_threads() -> None: ...
def versions() -> dict[str, Any]: ...

# linalg.cpp
def multiply(
    a: ndarray, b: ndarray, transpose_b: bool, scale: float, keep: float, out: ndarray, /
) -> None: ...
def cross_product(a: ndarray, b: ndarray, out: ndarray, /) -> None: ...
def sparse_multiply(sparse: csr_array, dense: ndarray, keep: float, out: ndarray, /) -> None: ...
def sampled_products(
    pattern: csr_array, left: ndarray, right: ndarray, out: ndarray, /
) -> None: ...
def pair_products(
    rows: ndarray, columns: ndarray, left: ndarray, right: ndarray, out: ndarray, /
) -> None: ...
def group_by_row(
    rows: ndarray,
    columns: ndarray,
    values: ndarray,
    indptr: ndarray,
    indices: ndarray,
    data: ndarray,
    /,
) -> None: ...
def transpose(matrix: csr_array, indptr: ndarray, indices: ndarray, data: ndarray, /) -> None: ...
def potrf(matrix: ndarray, /) -> bool: ...
def pstrf(matrix: ndarray, least: float, pivots: ndarray, /) -> int: ...
def trtri(lower: ndarray, /) -> None: ...
def disorder(matrix: csr_array, /) -> int: ...
def all_finite(values: ndarray, /) -> bool: ...

# recommend.cpp
def top_sparse_products(a: csr_array, b: csr_array, lists: Any, /) -> None: ...
def residual_sums(ratings: csr_array, offsets: ndarray, out: ndarray, /) -> None: ...
def draw_entries(pattern: csr_array, first_row: int, seed: int, out: ndarray, /) -> None: ...
def top_products(
    queries: ndarray, vectors: ndarray, lists: Any, lengths: ndarray = ..., /
) -> None: ...

# graph.cpp
def heat_weights(
    distances: csr_array, row_scales: ndarray, column_scales: ndarray, out: ndarray, /
) -> None: ...
def larger_entries(
    a: csr_array, b: csr_array, indptr: ndarray, indices: ndarray, values: ndarray, /
) -> None: ...
def reconstruction_weights(
    graph: csr_array, queries: Any, rows: Any, ridge: float, out: ndarray, /
) -> None: ...
def fit_observed(
    rows: ndarray, components: ndarray, ridge: ndarray, pulls: ndarray, coordinates: ndarray, /
) -> None: ...
def column_dots(a: ndarray, b: ndarray, out: ndarray, /) -> None: ...
def cg_reduce(
    residual: ndarray, image: ndarray, steps: ndarray, preconditioner: ndarray, out: ndarray, /
) -> None: ...
def cg_advance(
    solution: ndarray,
    direction: ndarray,
    residual: ndarray,
    steps: ndarray,
    keeps: ndarray,
    preconditioner: ndarray,
    /,
) -> None: ...

# neighbors.cpp
def kd_order(points: ndarray, leaf: int, order: ndarray, /) -> None: ...
def fill_tree(points: ndarray, tree: tuple, /) -> None: ...
def search_tree(queries: ndarray, sequence: ndarray, tree: tuple, lists: tuple, /) -> None: ...
def sketch_rows(
    rows: ndarray, centre: ndarray, scale: float, basis: ndarray, depths: ndarray, out: ndarray, /
) -> None: ...
def search_sketches(
    queries: ndarray,
    sketches: ndarray,
    sequence: ndarray,
    rows: ndarray,
    tree: tuple,
    depths: ndarray,
    scale: float,
    lists: tuple,
    /,
) -> None: ...
def join_leaves(points: ndarray, order: ndarray, leaf: int, lists: tuple, /) -> None: ...
def descend(points: ndarray, joined: ndarray, seed: int, lists: tuple, /) -> int: ...
def rank_candidates(
    rows: ndarray, order: ndarray, candidates: ndarray, lists: tuple, /
) -> None: ...
def centre_rows(
    rows: ndarray, centre: ndarray, scale: float, out: ndarray, halves: ndarray, /
) -> None: ...
def search_directly(queries: ndarray, rows: ndarray, lists: tuple, /) -> None: ...
def search_tiles(queries: tuple, rows: tuple, scale: float, lists: tuple, /) -> None: ...
def search_sparse(
    queries: csr_array, rows: csr_array, columns: csr_array, lists: tuple, /
) -> None: ...

# least_squares.cpp
def float_lanes() -> int: ...
def solve_rows(system: Any, out: ndarray, /) -> None: ...

# kernel.cpp
def panel_bytes() -> int: ...
def kernel_features(
    rows: ndarray | csr_array,
    landmarks: Any,
    projection: ndarray | None,
    lower: bool,
    out: ndarray | None,
    norms: ndarray | None,
    gram: ndarray | None,
    /,
) -> None: ...
def nearest_landmarks(
    rows: ndarray | csr_array, landmarks: Any, nearest: ndarray, distance: ndarray, /
) -> None: ...
def accept_proposals(residual: ndarray, thresholds: ndarray, factor: ndarray, /) -> list[int]: ...

# similarity.cpp
def similarity_rows(similarity: Any, rows: ndarray, slots: ndarray, out: ndarray, /) -> None: ...
def neighbor_scores(hood: Any, rows: ndarray, columns: ndarray, out: ndarray, /) -> None: ...
def top_by_similar_users(
    hood: Any, users: ndarray, by_user: csr_array, offsets: ndarray, lists: Any, /
) -> None: ...
def top_by_similar_items(
    hood: Any,
    histories: csr_array,
    slots: ndarray,
    stored: ndarray,
    offsets: ndarray,
    most_computed: int,
    lists: Any,
    /,
) -> None: ...
def top_similarities(similarity: Any, rows: ndarray, lists: Any, /) -> None: ...

# linear.cpp
def column_sums(matrix: ndarray, origin: ndarray, out: ndarray, /) -> None: ...
def sparse_column_sums(matrix: csr_array, out: ndarray, /) -> None: ...
def normal_product(a: ndarray, b: ndarray, out: ndarray, /) -> None: ...
def nonnegative_sweeps(
    gram: ndarray, ridges: ndarray, targets: ndarray, sweeps: int, tol: float, factors: ndarray, /
) -> None: ...
def masked_nonnegative_sweeps(
    gram: ndarray,
    ridges: ndarray,
    targets: ndarray,
    cells: csr_array,
    weight: float,
    basis: ndarray,
    sweeps: int,
    tol: float,
    factors: ndarray,
    /,
) -> None: ...

# alm.cpp
def alm_pass(
    shared: Any,
    data: csr_array,
    row_weights: ndarray,
    multipliers: ndarray,
    left: ndarray,
    new_multipliers: ndarray,
    row_biases: ndarray,
    product: ndarray,
    column_sums: ndarray,
    /,
) -> list[float]: ...

# embedding.cpp
def shortest_paths(
    graph: csr_array, sources: ndarray, places: ndarray, out: ndarray, /
) -> None: ...
def plan_cholesky(
    matrix: csr_array, order: ndarray, starts: ndarray, indptr: ndarray, rows: ndarray, /
) -> int: ...
def sparse_cholesky(
    matrix: csr_array,
    shift: float,
    order: ndarray,
    starts: ndarray,
    panel_rows: csr_array,
    values: ndarray,
    /,
) -> bool: ...
def cholesky_solve(
    order: ndarray, starts: ndarray, panel_rows: csr_array, values: ndarray, sides: ndarray, /
) -> None: ...
def extend_paths(edges: csr_array, known: ndarray, out: ndarray, /) -> None: ...
def refine_rows(
    system: Any,
    moments: ndarray,
    steps: int,
    tolerance: float,
    relaxation: float,
    start: ndarray,
    factors: ndarray,
    biases: ndarray,
    /,
) -> float: ...
def invert_definite(matrix: ndarray, /) -> bool: ...
def shared_counts(a: csr_array, transposed: csr_array, out: ndarray, /) -> None: ...
def top_weighted_sums(
    histories: csr_array, weights: ndarray, modelled: ndarray, priors: ndarray, lists: Any, /
) -> None: ...
def pair_weighted_sums(
    histories: csr_array, weights: ndarray, rows: ndarray, columns: ndarray, out: ndarray, /
) -> None: ...

# gibbs.cpp
def draw_rows(
    ratings: csr_array,
    vectors: ndarray,
    offsets: ndarray,
    row_weights: ndarray,
    column_weights: ndarray,
    priors: ndarray,
    precisions: ndarray,
    noise: ndarray,
    relaxation: float,
    rows: ndarray,
    means: ndarray,
    errors: ndarray,
    /,
) -> None: ...
def draw_effects(
    members: csr_array,
    scales: ndarray,
    precisions: ndarray,
    effect_precisions: ndarray,
    noise: ndarray,
    relaxation: float,
    effects: ndarray,
    residuals: ndarray,
    /,
) -> None: ...
