"""A model answers while it is updated: writers queue, and a reader sees one whole state."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lrcore
from lrcore.base.estimator import updating
from tests.catalogue import RECOMMENDERS, answers, example_data, small


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("cls", RECOMMENDERS)
def test_four_threads_update_and_read_one_model(cls, tmp_path):
    model = small(cls).fit(example_data(cls, 80))
    n_users, n_items = len(model.user_ids_), len(model.item_ids_)

    def work(thread):
        for new in range(1000 * thread, 1000 * thread + 4):
            model.update(lrcore.Ratings([new, new], [new, 3], [5, 4], [10**10] * 2))
            assert new not in model.recommend(new, n=1000).items
            # Each update adds one user and one item, so a torn state would show.
            lists = model.recommend(n=1000, exclude_seen=False)
            assert len(set(lists.users)) - n_users == len(set(lists.items)) - n_items
            assert len(model.similar_items(new)) and len(model.recommend_new([new]))
        model.save(tmp_path / f"{thread}.npz")
        assert new in lrcore.load(tmp_path / f"{thread}.npz").item_ids_

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))
    assert (len(model.user_ids_), len(model.item_ids_)) == (n_users + 16, n_items + 16)


class Slow(lrcore.Baseline):
    @updating
    def shift(self, started, resume):
        self.global_mean_ += 1
        started.set()
        assert resume.wait(60)


def test_a_reader_does_not_wait_for_a_writer():
    data, started, resume = example_data(lrcore.Baseline), threading.Event(), threading.Event()
    model = Slow().fit(data)
    before = answers(model, data)
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(model.shift, started, resume)
        assert started.wait(60)
        during, copied = answers(model, data), pickle.loads(pickle.dumps(model))
        resume.set()
        writer.result()
    assert_array_equal(during, before)
    assert_array_equal(answers(copied, data), before)
    assert np.any(answers(model, data) != before)
