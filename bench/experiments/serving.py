"""Serving at scale: `python -m bench.experiments.serving service|memory|significance|trade`."""

import http.client
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import lrcore
from lrcore.model_selection import holdout

from ..data import ratings_split

GUIDE = Path(__file__).parents[2] / "docs" / "web-service.md"


class Client:
    """One connection to the service on this machine."""

    def __init__(self, port: int, token: str) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def ask(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        content = None if body is None else json.dumps(body).encode()
        self.connection.request(method, path, content, self.headers if method == "POST" else {})
        response = self.connection.getresponse()
        return response.status, json.load(response)


@contextmanager
def running_service(folder: Path, token: str) -> Iterator[int]:
    """Runs the guide's service on the model.npz in `folder`, and yields its port on loopback."""
    blocks = re.findall(r"^```python\n(.*?)^```", GUIDE.read_text(), re.DOTALL | re.MULTILINE)
    (folder / "service.py").write_text(next(code for code in blocks if "FastAPI()" in code))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # uvicorn sets this only on sockets that it has opened itself.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        options = [
            "--fd",
            str(listener.fileno()),
            "--log-level=warning",
            "--timeout-keep-alive=300",
        ]
        server = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", "service:app", *options],
            cwd=folder,
            env=os.environ | {"WRITE_TOKEN": token},
            pass_fds=[listener.fileno()],
        )
        port = listener.getsockname()[1]
    try:
        yield port
    finally:
        server.terminate()
        server.wait()


def under_load(
    port: int, token: str, users: np.ndarray, items: np.ndarray, n_requests: int, pause: float
) -> tuple[np.ndarray, int, int]:
    """Each list's seconds, the writes that ran meanwhile, and the errors of both."""
    done, writes, n_errors = threading.Event(), [], 0

    def write() -> None:
        client, rng = Client(port, token), np.random.default_rng(1)
        while not writes or not done.wait(pause):
            clicks = [[f"new {len(writes)}", str(item)] for item in rng.choice(items, 20)]
            request = ("/reload",) if len(writes) % 50 == 9 else ("/clicks", clicks)
            writes.append(0)  # stays an error unless an answer comes
            writes[-1] = client.ask("POST", *request)[0]

    reader, seconds = Client(port, token), np.empty(n_requests)
    reader.ask("GET", "/recommend?user=0")
    (writer := threading.Thread(target=write)).start()
    try:
        for number, user in enumerate(np.random.default_rng(0).choice(users, n_requests)):
            start = time.perf_counter()
            status, answer = reader.ask("GET", f"/recommend?user={user}")
            seconds[number] = time.perf_counter() - start
            n_errors += status != 200 or len(set(answer["items"])) != 10
    finally:
        done.set()
        writer.join()
    return seconds, len(writes), n_errors + sum(status != 200 for status in writes)


def service(folder: Path) -> None:
    model = lrcore.ImplicitALS(64, 0.45).fit(ratings_split("ml-1m")[0].with_values(None))
    model.save(folder / "model.npz")
    token = secrets.token_hex()
    with running_service(folder, token) as port:
        ids = (model.user_ids_, model.item_ids_)
        seconds, n_writes, n_errors = under_load(port, token, *ids, 100_000, 0.1)
    median, tail, worst = 1e3 * np.quantile(seconds, [0.5, 0.99, 1])
    print(f"{len(seconds):,} lists in {seconds.sum():.0f} s, {n_writes} writes, {n_errors} errors")
    print(f"median {median:.2f} ms, 99th percentile {tail:.2f} ms, longest {worst:.1f} ms")


def memory(folder: Path) -> None:
    clicks = lrcore.datasets.make_ratings(1_000_000, 1000, 5_000_000).with_values(None)
    lrcore.ImplicitALS(8, 0.45, max_iter=2, tol=0).fit(clicks).save(folder / "model.npz")
    report = (
        "import sys, lrcore.cli, bench.harness as h; lrcore.cli.main(); print(h.memory_mb('VmHWM'))"
    )
    for n in (1, 10, 50):
        options = [folder / "model.npz", "-n", str(n), "-o", folder / "top.parquet"]
        print(f"{clicks.n_users:,} users, n={n}; peak MB:", flush=True)
        subprocess.run([sys.executable, "-c", report, "recommend", *options], check=True)


def significance(_: Path) -> None:
    """How often `compare` finds a difference between twins: one method, fitted twice."""
    methods = {
        "Baseline, RMSE": lrcore.Baseline,
        "ALS, RMSE": lambda: lrcore.ALS(8, 0.5),
        "ImplicitALS, NDCG": lambda: lrcore.ImplicitALS(8, 0.5),
        "EASE, NDCG": lambda: lrcore.EASE(100),
    }
    counts = dict.fromkeys(methods, 0)
    for seed in range(200):
        train, test = holdout(lrcore.datasets.make_ratings(600, 150, 24_000, random_state=seed))
        samples = {twin: holdout(train, 0.1, twin)[0] for twin in (1, 2)}
        for name, make in methods.items():
            twins = {twin: make().fit(sample) for twin, sample in samples.items()}
            counts[name] += int(lrcore.compare(twins, test)["p_value"].min() < 0.05)
    print({name: f"{count / 200:.1%}" for name, count in counts.items()})


def trade(_: Path) -> None:
    train, test = ratings_split("ml-1m")
    model = lrcore.ImplicitALS().fit(train.with_values(None))
    for options in ({}, *({name: x} for name in ("novelty", "diversity") for x in (0.3, 0.7))):
        result = lrcore.evaluate(model, test, **options)
        names = ("ndcg", "novelty", "diversity", "coverage", "concentration")
        print(options, *(f"{name} {result[name]:.3f}" for name in names))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {run.__name__: run for run in (service, memory, significance, trade)}[sys.argv[1]](
            Path(scratch)
        )
