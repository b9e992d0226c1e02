"""Times four fits on a device beside plain PyTorch: warm, from host arrays to host arrays.

Without MNIST under $LRCORE_DATA, rows of its shape are generated. Plain PyTorch does the least that
gives such a result: uniform landmarks, a fixed number of steps, and no check of its input.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

import lrcore

from .data import MissingData, mnist

NEIGHBORS, RANK, LANDMARKS, SMOOTH_RANK = 10, 100, 400, 50
FACTORS, SWEEPS, CG_STEPS, SMOOTHING_STEPS, TILE = 64, 10, 3, 30, 8192


def images(scale: float) -> tuple[np.ndarray, str]:
    count = int(70_000 * scale)
    try:
        return mnist("all")[0][:count], "MNIST"
    except MissingData:
        rng = np.random.default_rng(0)
        mixed = rng.standard_normal((count, 20), np.float32) @ rng.random((20, 784), np.float32)
        return np.clip(mixed / 4 - 0.5, 0, 1), "generated"


def plain_neighbors(X: Tensor) -> Tensor:
    norms = X.square().sum(1)
    tiles = (torch.addmm(norms, rows, X.T, alpha=-2) for rows in X.split(TILE))
    return torch.cat([tile.topk(NEIGHBORS + 1, largest=False).indices[:, 1:] for tile in tiles])


def plain_nystrom(X: Tensor) -> Tensor:
    landmarks, gamma = X[torch.randperm(len(X), device=X.device)[:LANDMARKS]], 0.5 / X.var(0).sum()
    tall, small = ((-gamma * torch.cdist(rows, landmarks) ** 2).exp() for rows in (X, landmarks))
    values, vectors = torch.linalg.eigh(small.double())
    features = tall @ (vectors * values.clamp_min(1e-6).rsqrt()).float()
    return features @ torch.linalg.eigh(features.T @ features).eigenvectors[:, -RANK:]


def conjugate_gradients(apply: Callable, right: Tensor, x: Tensor, steps: int, dim: int) -> Tensor:
    residual = direction = right - apply(x)
    energy = residual.square().sum(dim, keepdim=True)
    for _ in range(steps):
        image = apply(direction)
        length = energy / (direction * image).sum(dim, keepdim=True).clamp_min(1e-20)
        x, residual = x + length * direction, residual - length * image
        before, energy = energy, residual.square().sum(dim, keepdim=True)
        direction = residual + energy / before.clamp_min(1e-20) * direction
    return x


def plain_manifold(X: Tensor) -> Tensor:
    neighbors = plain_neighbors(X)
    rows = torch.arange(len(X), device=X.device).repeat_interleave(NEIGHBORS)
    pairs = torch.stack([rows, neighbors.flatten()])
    edges = torch.cat([pairs, pairs.flip(0)], 1)
    graph = torch.sparse_coo_tensor(edges, X.new_ones(edges.shape[1])).to_sparse_csr()
    diagonal = 1 + graph @ X.new_ones(len(X), 1)
    scores = X @ torch.linalg.eigh(X.T @ X).eigenvectors[:, -SMOOTH_RANK:]
    return conjugate_gradients(
        lambda x: diagonal * x - graph @ x, scores, scores, SMOOTHING_STEPS, 0
    )


def plain_als(clicks: sp.csr_array, device: torch.device) -> list[np.ndarray]:
    buffers = (torch.tensor(x, device=device) for x in (clicks.indptr, clicks.indices, clicks.data))
    by_user = torch.sparse_csr_tensor(*buffers, clicks.shape)
    sides = (by_user, by_user.t().to_sparse_csr())
    factors = [0.01 * torch.randn(size, FACTORS, device=device) for size in clicks.shape]

    def solved(rows: Tensor, own: Tensor, other: Tensor) -> Tensor:
        base = other.T @ other + 10 * torch.eye(FACTORS, device=device)

        def apply(x: Tensor) -> Tensor:
            return x @ base + torch.sparse.sampled_addmm(rows, x, other.T, beta=0) @ other

        return conjugate_gradients(apply, 2 * (rows @ other), own, CG_STEPS, 1)

    for side in [0, 1] * SWEEPS:
        factors[side] = solved(sides[side], factors[side], factors[1 - side])
    return [each.cpu().numpy() for each in factors]


def warm_seconds(call: Callable[[], object], runs: int) -> float:
    """Each call ends with its result on the host, so no clock stops before the device does."""
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.devices", description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scale", type=float, default=1, help="the share of the rows to use")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    name, scale = options.device, options.scale
    lrcore.knn_graph(np.eye(3), 1, device=name)  # explains a device that is not there
    device = torch.device(name.removeprefix("torch:"))
    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
    X, source = images(scale)
    ratings = lrcore.datasets.make_ratings(int(70_000 * scale), 10_700, int(10_000_000 * scale))
    pairs = (ratings.user_codes, ratings.item_codes)
    clicks = sp.csr_array((np.ones(len(ratings), np.float32), pairs))
    als = lrcore.ImplicitALS(FACTORS, alpha=0.3, max_iter=SWEEPS, tol=0, device=name)

    def plain(function: Callable[[Tensor], Tensor]) -> Callable[[], object]:
        return lambda: function(torch.tensor(X, device=device)).cpu().numpy()

    cases = {
        "Exact graph": (
            lambda: lrcore.knn_graph(X, NEIGHBORS, device=name),
            plain(plain_neighbors),
        ),
        f"Nystrom, rank {RANK}": (
            lambda: lrcore.Nystrom(RANK, device=name).fit_transform(X),
            plain(plain_nystrom),
        ),
        "ManifoldMF, graph included": (
            lambda: lrcore.ManifoldMF(SMOOTH_RANK, device=name).fit_transform(X),
            plain(plain_manifold),
        ),
        f"ImplicitALS, {FACTORS} factors, {SWEEPS} sweeps": (
            lambda: als.fit(clicks),
            lambda: plain_als(clicks, device),
        ),
    }
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else name
    print(f"{hardware}, PyTorch {torch.__version__}")
    print(f"{len(X):,} × 784 rows ({source}); {clicks.nnz:,} clicks (generated)\n")
    print("| Fit | lrcore, s | Plain PyTorch, s |\n|---|--:|--:|")
    for title, calls in cases.items():
        ours, theirs = (warm_seconds(call, options.runs) for call in calls)
        print(f"| {title} | {ours:.3f} | {theirs:.3f} |", flush=True)


if __name__ == "__main__":
    main()
