"""The parameters that have columns of their own in SQL. All others are options."""

AXES = ("k", "d", "alpha", "theta", "t", "n", "algorithm")
