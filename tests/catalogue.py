"""Every public estimator, found by its base class, so that none can miss the shared suites."""

import copy
import zlib

import numpy as np
import scipy.sparse as sp
from sklearn.utils import get_tags

import lrcore
from lrcore.base.estimator import Estimator
from lrcore.data.ratings import as_ratings
from lrcore.recommend.base import Recommender


def _public(base):
    found = (getattr(lrcore, name) for name in sorted(lrcore.__all__) if name[0].isupper())
    return [cls for cls in found if isinstance(cls, type) and issubclass(cls, base)]


ESTIMATORS = _public(Estimator)
RECOMMENDERS = _public(Recommender)
PREDICTORS = [cls for cls in RECOMMENDERS if cls.predicts_ratings]
RANKERS = [cls for cls in RECOMMENDERS if not cls.predicts_ratings]
FEATURE_ESTIMATORS = [cls for cls in ESTIMATORS if cls not in RECOMMENDERS]


def timed(cls, rows, y=None):
    """The rows as they are; for the model that needs times, in three baskets by their ids."""
    if cls.__name__ != "NextItem":
        return rows
    rows = copy.copy(as_ratings(rows, y))
    pairs = zip(rows.users.tolist(), rows.items.tolist(), strict=True)
    rows.times = np.array([zlib.crc32(f"{user} {item}".encode()) % 3 for user, item in pairs])
    return rows


def example_data(cls, n=300):
    """Seeded data that suits the estimator: ratings, or three noisy non-negative clusters."""
    if cls in RECOMMENDERS:
        rows = lrcore.datasets.make_ratings(n, max(n // 4, 20), 8 * n, random_state=0)
        return timed(cls, rows)
    rng = np.random.default_rng(0)
    centres = rng.uniform(0, 4, (3, 4))[np.arange(n) % 3]
    X = np.abs((centres + rng.normal(0, 0.4, (n, 4))) @ rng.random((4, 12)) + rng.random((n, 12)))
    if cls.__name__ == "MatrixCompletion":
        X[rng.random(X.shape) < 0.2] = np.nan
    return X


def small(cls, **parameters):
    """The estimator at its defaults, but for a size that the example data can bear."""
    model = cls()
    sizes = {"n_components": 3, "n_clusters": 3}
    defaults = model.get_params()
    return model.set_params(**{k: v for k, v in sizes.items() if defaults.get(k)} | parameters)


def fit(model, data):
    """Fit, with targets where the model needs some: the clusters of `example_data`'s rows."""
    if get_tags(model).target_tags.required:
        return model.fit(data, np.resize([0, 1, 2], min(data.shape[0], 10**6)))
    return model.fit(timed(type(model), data))


def answers(model, data):
    """What a fitted model says about `data`, as one dense array."""
    if isinstance(model, Recommender):
        return np.concatenate([model.predict(data), model.recommend(n=3).scores])
    result = model.transform(data) if hasattr(model, "transform") else model.predict(data)
    return result.toarray() if sp.issparse(result) else np.asarray(result)
