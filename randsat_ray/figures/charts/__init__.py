"""One module per kind of chart. Each has a `plan_*` function that yields `Chart` objects."""
