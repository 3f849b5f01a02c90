"""Problem-independent numerics: root finding, fixed-point iteration and distributions on grids."""
