"""Figures and the HTML report.

`planner` selects the charts of a sweep, `charts` has one module per kind of chart, and `output` and
`user_axes` render them. The other modules hold the data access and drawing code common to the charts.
"""
