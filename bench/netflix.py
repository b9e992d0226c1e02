"""Netflix size on one machine: from a Parquet file to a saved model and everyone's top 10.

Each model runs in a process of its own, so that its peak memory is all its own.
"""

import argparse
import json
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import lrcore

from .harness import memory_mb, run_once, watched
from .peers.als import click_peers

SHAPE = (480_189, 17_770, 100_480_507)
MODELS = ("MCSVD", "ALS", "ImplicitALS", "NystromCF")


def write_ratings(path: Path) -> None:
    import pyarrow.parquet as pq

    ratings = lrcore.datasets.make_ratings(*SHAPE, random_state=0)
    pq.write_table(ratings.to_frame("pyarrow"), path)


def run_model(name: str, path: Path) -> dict[str, Any]:
    model = getattr(lrcore, name)()
    with tempfile.TemporaryDirectory() as folder:
        steps = {
            "read and fit": lambda: model.fit(path),
            "save": lambda: model.save(Path(folder) / "model.npz"),
            "top 10": lambda: model.recommend(n=10),
        }
        figures, peak_mb = {}, 0.0
        for step, call in steps.items():
            figures[step] = watched(call)
            peak_mb = max(peak_mb, memory_mb("VmHWM"))
    return {
        "model": name,
        "rank": int(model.item_factors_.any(axis=0).sum()),
        **{f"{step}, s": round(seconds, 1) for step, (seconds, _, _) in figures.items()},
        "peak GB": round(peak_mb / 1000, 2),
        "Ctrl-C, s": round(max(wait for _, _, wait in figures.values()), 2),
    }


def run_sweeps(_: str, path: Path) -> dict[str, Any]:
    """Seconds per sweep at 64 factors, apart from each library's preparations."""
    ratings = sp.csr_matrix(lrcore.read_ratings(path).to_sparse(), dtype=np.float32)
    clicks = sp.csr_matrix((np.ones_like(ratings.data), ratings.indices, ratings.indptr))
    result: dict[str, Any] = {}
    for cls, matrix in ((lrcore.ALS, ratings), (lrcore.ImplicitALS, clicks)):
        # At this alpha no component dies out, which would make the sweeps cheaper.
        short, long = (cls(alpha=0.3, max_iter=count, tol=0) for count in (1, 3))
        seconds = [run_once(partial(model.fit, matrix))[1] for model in (short, long)]
        result[f"{cls.__name__}, s"] = round((seconds[1] - seconds[0]) / 2, 2)
        result[f"{cls.__name__}, rank"] = int(long.item_factors_.any(axis=0).sum())
    irspack, implicit = click_peers(clicks, 64, 0.3, long.confidence_scale_, sweeps=1)
    irspack.start_learning()
    result["irspack, s"] = round(run_once(irspack.run_epoch)[1], 2)
    with threadpool_limits(1, "blas"):
        implicit.fit(
            clicks, False, lambda _, took, __: result.update({"implicit, s": round(took, 2)})
        )
    return result


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.netflix", description=__doc__)
    parser.add_argument("file", type=Path, help="the generated ratings; written if it is missing")
    parser.add_argument("jobs", nargs="*", default=[*MODELS, "sweeps"], help='models, or "sweeps"')
    options = parser.parse_args()
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        if not options.file.exists():
            pool.submit(write_ratings, options.file).result()
        for name in options.jobs:
            job = run_sweeps if name == "sweeps" else run_model
            print(json.dumps(pool.submit(job, name, options.file).result()), flush=True)


if __name__ == "__main__":
    main()
