"""Estimators, confidence intervals and fits, on arrays of samples."""

# Increment it when an estimator, a search or a built-in domain changes, so that stored samples are
# evaluated again.
ESTIMATOR_VERSION = 1
