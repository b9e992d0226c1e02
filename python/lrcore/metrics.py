"""Errors of predicted ratings, the quality of ranked lists, and scorers for scikit-learn."""

from .evaluation.measures import (
    coverage,
    f1,
    hit_rate,
    mae,
    mean_average_precision,
    mrr,
    ndcg,
    nmae,
    precision,
    recall,
    rmse,
)
from .evaluation.scoring import scorer

__all__ = [
    "coverage",
    "f1",
    "hit_rate",
    "mae",
    "mean_average_precision",
    "mrr",
    "ndcg",
    "nmae",
    "precision",
    "recall",
    "rmse",
    "scorer",
]
