"""The package keeps its shape. `lint-imports` holds the layers."""

from collections import Counter
from pathlib import Path

import pytest

import lrcore
from tests.catalogue import ESTIMATORS


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_an_estimator_has_at_most_two_of_our_classes_above_it(cls):
    assert len([base for base in cls.__mro__[1:] if base.__module__.startswith("lrcore")]) <= 2


def test_no_folder_is_crowded():
    files = Counter(path.parent for path in Path(lrcore.__file__).parent.rglob("*.py"))
    assert not {folder: count for folder, count in files.items() if count > 14}
