"""Reading the environment, and the secrets that embedded mode generates."""
