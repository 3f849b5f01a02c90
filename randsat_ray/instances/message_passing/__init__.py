"""Belief Propagation (BP) and Survey Propagation on single formulas.

`belief_propagation` is the general BP, for OR clauses and XOR constraints of any length. `clause_blocks` and
`block_schedule` are a vectorised single-precision BP for k-SAT, which `guided_decimation` updates in place.
"""
