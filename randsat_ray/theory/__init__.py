"""Deterministic limits for large n, by closed forms and density evolution.

`sat`, `twosat` and `xorsat` each cover one problem, and `numerics` holds their common algorithms.
"""
