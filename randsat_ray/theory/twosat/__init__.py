"""Random 2-SAT: correlated pairs of formulas and the variance of ln Z."""
