"""Recommenders: rating predictors and rankers over one shared interface."""
