"""Netflix size on one machine: from a Parquet file to a saved model and everyone's top 10.

Each model runs in a process of its own, so that its peak memory is all its own.
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import lrcore

SHAPE = (480_189, 17_770, 100_480_507)
MODELS = ("MCSVD", "ALS", "ImplicitALS", "NystromCF")


def write_ratings(path: Path) -> None:
    import pyarrow.parquet as pq

    ratings = lrcore.datasets.make_ratings(*SHAPE, random_state=0)
    pq.write_table(ratings.to_frame("pyarrow"), path)


def run_model(name: str, path: Path) -> dict[str, Any]:
    start = time.perf_counter()
    model = getattr(lrcore, name)().fit(path)
    fitted = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.npz")
    saved = time.perf_counter()
    assert len(model.recommend(n=10)) > 9.9 * SHAPE[0]
    return {
        "model": name,
        "rank": model.item_factors_.shape[1],
        "read and fit, s": round(fitted - start, 1),
        "save, s": round(saved - fitted, 1),
        "top 10, s": round(time.perf_counter() - saved, 1),
        "peak GB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.netflix", description=__doc__)
    parser.add_argument("file", type=Path, help="the generated ratings; written if it is missing")
    parser.add_argument("models", nargs="*", default=MODELS)
    options = parser.parse_args()
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        if not options.file.exists():
            pool.submit(write_ratings, options.file).result()
        for name in options.models:
            print(json.dumps(pool.submit(run_model, name, options.file).result()), flush=True)


if __name__ == "__main__":
    main()
