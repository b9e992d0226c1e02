"""The PyTorch forms of the row solves and of the passes over entries, beside the compiled ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lrcore._ops.csr import transpose
from lrcore._ops.devices import to_device, to_host
from lrcore._ops.ratings.entries import draw_entries, residual_sums
from lrcore._ops.ratings.row_solves import refine_rows, solve_rows, weighted_squares
from lrcore._solvers.biases import fit_biases
from tests.ops.test_row_solves import random_system

systems = pytest.mark.parametrize(
    "options",
    [
        [],
        ["offsets", "bias_ridge", "ridge_shape", "pulls"],
        ["confidence", "base", "pulls"],
        ["weights", "base", "bias_ridge"],
    ],
)


def both(operation, device, *args):
    return to_host(operation(*to_device(args, device))), operation(*args)


@systems
def test_exact_solutions_match_in_tiles(options, device, shrink):
    shrink(1 << 21)
    assert_allclose(*both(solve_rows, device, random_system(40, 13, options)), atol=1e-4)


@systems
@pytest.mark.parametrize("steps", [0, 1, 4])
def test_gradient_steps_match_and_wait_once(options, steps, device, watch):
    system, rng = random_system(40, 16, options), np.random.default_rng(0)
    if system.base is not None:
        system = system._replace(base=np.diag(np.diag(system.base)))
    start = (rng.normal(size=(40, 16)), rng.normal(size=40) * ("bias_ridge" in options))
    found, expected = both(refine_rows, device, system, np.ones(16), *start, steps, 1.4, 0.05)
    for part, wanted in zip(found, expected, strict=True):
        assert_allclose(part, wanted, rtol=1e-3, atol=1e-3)
    assert watch.waits == 1


def test_passes_over_entries_match(device):
    system = random_system(40, 5, ["offsets"])
    rows, offsets = system.rows, system.offsets
    assert_array_equal(*both(draw_entries, device, rows, 7, 2**63 - 5))
    assert_allclose(*both(residual_sums, device, rows, offsets))
    assert_allclose(*both(weighted_squares, device, system.vectors, offsets**2), rtol=1e-5)
    found, expected = both(fit_biases, device, rows, transpose(rows))
    assert_allclose(found.items, expected.items, atol=1e-9)
