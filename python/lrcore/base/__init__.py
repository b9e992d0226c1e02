"""The estimator protocol: checked parameters, fitted state, saving and loading."""
