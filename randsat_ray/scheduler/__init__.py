"""Running sweeps: the remaining work, the workers that compute it, and when to stop."""
