"""Functions of a fitted estimator."""
