"""A database ENGINE for Django: its PostgreSQL backend, made to outlast a failover."""
