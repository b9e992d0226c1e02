from collections import Counter

import pytest

from tests.fuzz import files, models

pytestmark = pytest.mark.filterwarnings("ignore")


def test_readers_read_or_refuse_damaged_files(tmp_path):
    outcomes = Counter(files.run_case(seed, tmp_path / "case") for seed in range(500))
    assert outcomes["read"] > 50 and outcomes["refused"] > 50


@pytest.mark.kernels
def test_changed_models_are_refused_or_safe(tmp_path):
    outcomes = Counter(models.run_case(seed, tmp_path / "case") for seed in range(200))
    assert outcomes["loaded"] > 20 and outcomes["refused"] > 20
