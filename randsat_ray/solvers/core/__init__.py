"""Code that several solvers share."""
