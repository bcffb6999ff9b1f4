"""Event types and their schemas, publishing and routing."""
