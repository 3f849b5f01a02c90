"""The built-in population models, one package each, and the modules that several of them use."""
