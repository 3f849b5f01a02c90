"""Random k-SAT: entropy, survey propagation, Gibbs uniqueness and thresholds."""
