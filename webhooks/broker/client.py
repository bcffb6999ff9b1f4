"""Redis itself, for the flags beside the queues."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from redis import ReadOnlyError, Redis

from webhooks.broker import installation
from webhooks.broker.app import app


@contextmanager
def redis() -> Iterator[Redis]:
    client = _client()
    try:
        yield client
    except ReadOnlyError:
        # The address may lead to a new primary by now.
        client.connection_pool.disconnect(inuse_connections=False)
        raise


def key(name: str) -> str:
    prefix = app.conf.broker_transport_options.get("global_keyprefix", "")
    return f"{prefix}hooklane:{installation.name()}:{name}"


@cache
def _client() -> Redis:
    """On a pool that kombu made, so that both reach the same server in the same way."""
    with app.connection_for_write() as connection:
        return Redis(connection_pool=connection.default_channel.pool)
