"""`load` refuses a changed file with a ValueError, or gives a model that is safe to use.

The change may make that model's answers wrong or an error, but never a crash or a hang.
"""

import functools
import io
import json
import random
from contextlib import suppress

import numpy as np
import scipy.sparse as sp

import lrcore
from tests.catalogue import ESTIMATORS, RECOMMENDERS, answers, example_data, fit, small, timed

from .files import damaged, damaged_member

VARIANTS = [
    *((cls, {}, False) for cls in ESTIMATORS),
    *((cls, {}, True) for cls in (lrcore.Nystrom, lrcore.ManifoldMF, lrcore.Isomap, lrcore.CUR)),
    (lrcore.Nystrom, {"n_components": None, "kernel": "laplacian"}, False),
    (lrcore.ManifoldMF, {"alpha": 1, "penalty": "lle"}, False),
    (lrcore.MCSVD, {"completion": "mean"}, False),
    (lrcore.ImplicitALS, {"min_rating": 3}, False),
    (lrcore.NystromCF, {"side": "item"}, False),
]
VALUES = [0, 1, -1, 2, 1e-300, 1e300, 2**31, 2**70, np.nan, np.inf, None, True, "", [], {}]
WORDS = ["auto", "precomputed", "cosine", "polynomial", "lle", "item", "mean", "local", "log"]


@functools.cache
def sample(variant, path):
    cls, parameters, sparse = VARIANTS[variant]
    data = example_data(cls, 60)
    data = sp.csr_array(data) if sparse else data
    fit(small(cls, **parameters), data).save(path)
    return path.read_bytes(), data


def _change_header(header, rng):
    """Replaces, swaps or removes one node."""
    nodes, places = [header], []
    for node in nodes:
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            if isinstance(node[key], dict | list):
                nodes.append(node[key])
    (node, key), (other, other_key) = rng.choice(places), rng.choice(places)
    if rng.random() < 0.1:
        del node[key]
    elif rng.random() < 0.1:
        node[key] = json.loads(json.dumps(other[other_key]))
    else:
        node[key] = rng.choice(WORDS if isinstance(node[key], str) else VALUES)


def _change_values(arrays, rng):
    array = arrays[rng.choice(list(arrays))].reshape(-1)
    value = rng.choice([0, 1, -1, 7, 2**31 - 1, 1e-40, 1e38, np.nan, np.inf, -np.inf])
    at = rng.choice([slice(None), slice(rng.randrange(len(array) + 1), None, 1000)])
    with np.errstate(all="ignore"):
        array[at] = np.array(value).astype(array.dtype)


def _change_length(header, arrays, rng):
    """Changes one length wherever it occurs, so that the shapes still agree."""
    old = rng.choice([length for array in arrays.values() for length in array.shape])
    new = rng.choice([0, 1, max(old - 1, 0), old + 1])
    for name, array in arrays.items():
        arrays[name] = np.resize(
            array, [new if length == old else length for length in array.shape]
        )
    state = header["model"]["state"]["dict"]
    state.update({name: new for name, value in state.items() if value == old})


def _change_dtype(arrays, rng):
    name = rng.choice(list(arrays))
    dtype = rng.choice(["f4", "f8", ">f4", ">f8", "f2", "i1", "u8", "i8", ">i4", "?", "c8"])
    with np.errstate(all="ignore"):
        arrays[name] = np.asfortranarray(arrays[name].astype(dtype))


def changed(content, rng):
    if rng.random() < 0.15:
        return rng.choice([damaged, damaged_member])(content, rng)
    arrays = dict(np.load(io.BytesIO(content)))
    header = json.loads(arrays.pop("header").tobytes())
    if rng.random() < 0.25:
        _change_length(header, arrays, rng)
    else:
        for _ in range(rng.choice([1, 1, 2])):
            change = rng.choice([_change_header, _change_values, _change_values, _change_dtype])
            change(header if change is _change_header else arrays, rng)
    file = io.BytesIO()
    np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return file.getvalue()


def uses(model, data):
    yield lambda: answers(model, data if type(model) in RECOMMENDERS else data * 1.01)
    if type(model) in RECOMMENDERS:
        yield lambda: model.recommend(3)
        yield lambda: model.recommend_new({1: 4, 2: 5})
        yield model.similar_items
        yield lambda: model.explain(3, 1)
        yield lambda: model.update(
            timed(type(model), [(3, 1), (999, 2), (4, 999)]), [4, 5, 3]
        ).recommend()
    else:
        yield lambda: model.inverse_transform(np.ones((2, model.n_components_)))
        yield lambda: model.transform(np.ones((2, model.n_features_in_), np.float32))


def run_case(seed, path):
    rng = random.Random(seed)
    content, data = sample(rng.randrange(len(VARIANTS)), path)
    path.write_bytes(changed(content, rng))
    try:
        model = lrcore.load(path)
    except (ValueError, MemoryError) as error:
        assert "cannot load" in str(error) or "would need" in str(error)
        return "refused"
    for use in uses(model, data):
        with suppress(Exception):
            use()
    return "loaded"
