"""Every public estimator, found by its base class, so that none can miss the shared suites."""

import lrcore
from lrcore._base import Estimator
from lrcore._features import FeatureEstimator
from lrcore.recommend.base import Recommender


def _public(base):
    found = (getattr(lrcore, name) for name in sorted(lrcore.__all__) if name[0].isupper())
    return [cls for cls in found if isinstance(cls, type) and issubclass(cls, base)]


ESTIMATORS = _public(Estimator)
RECOMMENDERS = _public(Recommender)
PREDICTORS = [cls for cls in RECOMMENDERS if cls.predicts_ratings]
RANKERS = [cls for cls in RECOMMENDERS if not cls.predicts_ratings]
FEATURE_ESTIMATORS = _public(FeatureEstimator)
