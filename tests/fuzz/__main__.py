"""Runs cases until the time is up. A crash or a hang ends it, after the last seed shown."""

import argparse
import collections
import faulthandler
import itertools
import tempfile
import time
import traceback
import warnings
from pathlib import Path

from . import files, models

TARGETS = {"readers": files.run_case, "load": models.run_case}

parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
parser.add_argument("target", choices=TARGETS)
parser.add_argument("--seconds", type=float, default=300)
parser.add_argument("--first-seed", type=int, default=0)
options = parser.parse_args()
faulthandler.enable()
warnings.simplefilter("ignore")
outcomes, end = collections.Counter(), time.monotonic() + options.seconds
with tempfile.TemporaryDirectory() as folder:
    for seed in itertools.count(options.first_seed):
        print(f"seed {seed}", end="\r", flush=True)
        faulthandler.dump_traceback_later(30, exit=True)
        try:
            outcomes[TARGETS[options.target](seed, Path(folder) / "case")] += 1
        except Exception:
            outcomes["FAILED"] += 1
            print(f"\nseed {seed} failed:", traceback.format_exc(-3))
        if time.monotonic() > end:
            break
print(f"\n{dict(outcomes)}")
raise SystemExit("FAILED" in outcomes)
