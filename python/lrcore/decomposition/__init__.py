"""Linear, exemplar and non-negative decompositions of a feature matrix."""
