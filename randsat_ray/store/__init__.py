"""The SQL database that holds sweeps, samples and estimates."""
