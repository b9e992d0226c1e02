from . import datasets as datasets
from .data.ratings import Ratings as Ratings
from ._info import build_info as build_info
from .persistence.archive import load as load
from . import metrics as metrics
from . import model_selection as model_selection
from .evaluation.scoring import evaluate as evaluate
