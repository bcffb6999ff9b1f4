"""Heartbeats, counters, and how the service stands."""
