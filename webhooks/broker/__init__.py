"""Celery and Redis, which only carry the message "look at the database"."""
