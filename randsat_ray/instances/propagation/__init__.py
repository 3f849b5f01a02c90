"""Discrete propagation on formulas: unit clauses, pure literals, implications and whitening."""
