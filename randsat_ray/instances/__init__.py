"""Random formulas and the compiled algorithms that run on them."""
