"""The probes, the metrics, the error pages, the admin site and OpenAPI."""
