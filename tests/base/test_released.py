"""Files written by released versions open, whole, and give the answers recorded with them.

Never rewrite one. `python -m tests.base.test_released` adds those that are missing.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lrcore
from lrcore.io.archive import FORMAT_VERSION
from tests.catalogue import ESTIMATORS, RECOMMENDERS, answers, example_data, fit, small, timed

FOLDER = Path(__file__).parent / "released"
MODELS = sorted(set(FOLDER.glob("*/*.npz")) - set(FOLDER.glob("*/*.answers.npz")))


def current_file(cls, variant=""):
    return FOLDER / f"v{FORMAT_VERSION}{variant}" / f"{cls.__name__}.npz"


def test_every_estimator_has_a_file_in_the_current_format():
    assert {current_file(cls) for cls in ESTIMATORS} <= set(MODELS)


@pytest.mark.kernels
@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_file_gives_its_answers(path):
    recorded, model = np.load(path.with_suffix(".answers.npz")), lrcore.load(path)
    assert type(model).__name__ == path.stem
    assert_allclose(answers(model, recorded["query"]), recorded["answers"], rtol=1e-4, atol=1e-4)


def record(cls, path, features):
    if cls in RECOMMENDERS:
        data = lrcore.datasets.make_ratings(40, 20, 500, rank=1, noise=0.2)
        query = np.column_stack([data.users, data.items])[::10]
    else:
        data = example_data(cls, 48)
        query = data[:8] * 1.05
    model = small(cls).fit(timed(cls, data), **features) if features else fit(small(cls), data)
    model.save(path)
    np.savez(path.with_suffix(".answers.npz"), query=query, answers=answers(model, query))


def side_features():
    kinds = pd.DataFrame({"id": range(44), "kind": np.resize(["a|b", "b", "c"], 44)})
    return {"user_features": kinds, "item_features": kinds[:24].assign(size=np.arange(24.0))}


if __name__ == "__main__":
    for cls in ESTIMATORS:
        files = {current_file(cls): {}}
        if getattr(cls, "_takes_features", False):
            files[current_file(cls, "-with-features")] = side_features()
        for path, features in files.items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                record(cls, path, features)
