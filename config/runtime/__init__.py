"""Embedded mode, the Procfile's processes, the demo and logging."""
