"""Errors of predicted ratings, the quality of ranked lists, and scorers for scikit-learn."""

from .evaluation.measures import (
    coverage,
    f1,
    mae,
    ndcg,
    ndcg_of_lists,
    nmae,
    precision,
    recall,
    rmse,
)
from .evaluation.scoring import scorer

__all__ = [
    "coverage",
    "f1",
    "mae",
    "ndcg",
    "ndcg_of_lists",
    "nmae",
    "precision",
    "recall",
    "rmse",
    "scorer",
]
