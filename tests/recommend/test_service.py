"""The service of the guide, run as the guide has it, on loopback."""

import numpy as np
import pytest

import lrcore
from bench.experiments.serving import Client, running_service, under_load
from tests.recommend.planted import N_ITEMS, N_USERS, PAIRS

TOKEN = "for the test"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    lrcore.ImplicitALS(8, 0.5).fit(PAIRS).save(folder / "model.npz")
    with running_service(folder, TOKEN) as port:
        yield port, folder / "model.npz"


def test_it_answers_learns_and_swaps(service):
    port, path = service
    client, model = Client(port, TOKEN), lrcore.load(path)
    assert client.ask("GET", "/recommend?user=7&n=3") == (
        200,
        {"items": model.recommend(7, 3).items.tolist()},
    )
    assert client.ask("GET", "/similar?item=3")[1]["items"] == model.similar_items(3).items.tolist()

    clicks = [["ann", "3"], ["ann", "15"]]
    assert client.ask("POST", "/clicks", clicks) == (200, {"added": 2})
    expected = model.update(clicks).recommend("ann").items.tolist()
    assert client.ask("GET", "/recommend?user=ann")[1]["items"] == expected

    path.write_bytes(b"half a copy")
    assert client.ask("POST", "/reload")[0] == 409
    assert client.ask("GET", "/recommend?user=ann")[1]["items"] == expected
    model.forget(items=3).save(path)
    assert client.ask("POST", "/reload") == (200, {"n_items": N_ITEMS - 1})
    assert client.ask("GET", "/similar?item=3")[0] == 404


def test_it_refuses_what_it_should(service):
    client = Client(service[0], "another token")
    assert (
        client.ask("POST", "/clicks", [["bob", "3"]])[0] == client.ask("POST", "/reload")[0] == 403
    )
    assert client.ask("GET", "/recommend?user=7&n=1000")[0] == 422


def test_no_request_fails_while_it_is_updated(service):
    _, n_writes, n_errors = under_load(
        service[0], TOKEN, np.arange(N_USERS), np.arange(N_ITEMS), 600, 0
    )
    assert n_writes > 0 and n_errors == 0
