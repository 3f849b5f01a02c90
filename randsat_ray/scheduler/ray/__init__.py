"""Workers on Ray. No other package imports Ray, and only `private_api` uses its internals."""
