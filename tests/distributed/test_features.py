"""Features and half-lives give on a cluster what they give on one machine."""

import dask.dataframe as dd
import numpy as np
import pytest

import lrcore

from ..recommend.test_features import ALL_PAIRS, DATA, ITEMS, USERS

FRAME = DATA.to_frame()


@pytest.mark.parametrize(
    "model",
    [
        lrcore.ALS(4, 0.7),
        lrcore.ImplicitALS(4, 0.4, half_life=900),
        lrcore.LinearRanker(half_life=900),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_dask_frame_gives_the_same_scores(client, model):
    def scores(rows):
        model.fit(rows, item_features=ITEMS, user_features=USERS)
        return model.update(FRAME[:9].assign(time=5000)).predict(ALL_PAIRS)

    found, expected = scores(dd.from_pandas(FRAME, npartitions=3)), scores(FRAME)
    assert np.corrcoef(found, expected)[0, 1] > 0.999
