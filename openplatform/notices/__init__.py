"""Telling an app's owner of final failures."""
