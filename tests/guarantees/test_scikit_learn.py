import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.catalogue import ESTIMATORS, FEATURE_ESTIMATORS, example_data, small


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
