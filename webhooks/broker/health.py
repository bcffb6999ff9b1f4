"""Whether a wake-up would get through."""

from redis import RedisError

from webhooks.broker import waking
from webhooks.broker.app import broker_url


def broker_state() -> str:
    """Either "ok", or one word for what is wrong."""
    try:
        return "ok" if not broker_url() or waking.redis().ping() else "down"
    except RedisError:
        return "down"
