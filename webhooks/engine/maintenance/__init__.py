"""The sweep, retention and clean-up."""
