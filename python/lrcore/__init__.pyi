from . import datasets as datasets
from .data.ratings import Ratings as Ratings
