import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import lrcore
from tests.catalogue import ESTIMATORS, FEATURE_ESTIMATORS, answers, example_data, small


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([cls() for cls in FEATURE_ESTIMATORS])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_constructors_only_store(cls):
    assert vars(clone(cls())) == cls().get_params()
    assert cls().get_params().get("random_state", 0) == 0


@pytest.mark.parametrize("cls", [cls for cls in FEATURE_ESTIMATORS if hasattr(cls, "transform")])
def test_row_names_survive_to_the_output(cls):
    frame = pd.DataFrame(example_data(cls)).rename(index="row {}".format, columns="x{}".format)
    model = small(cls).set_output(transform="pandas")
    for result in (model.fit_transform(frame), model.transform(frame)):
        assert result.index.equals(frame.index)
        assert list(result.columns) == list(model.get_feature_names_out())
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame.iloc[:, ::-1])


@pytest.mark.parametrize("cls", [lrcore.Baseline, lrcore.TruncatedSVD])
def test_a_subclass_may_have_a_parameter_of_its_own(cls):
    class Labelled(cls):
        def __init__(self, label="mine"):
            super().__init__()
            self.label = label

    data = example_data(cls, 100)
    data = data if cls is lrcore.Baseline else np.tile(data, 10)
    model = clone(Labelled("yours")).fit(data)
    assert model.label == "yours"
    assert_array_equal(answers(model, data), answers(cls().fit(data), data))
