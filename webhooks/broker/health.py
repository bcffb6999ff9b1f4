"""Whether a wake-up would get through."""

from redis.exceptions import OutOfMemoryError, ReadOnlyError

from webhooks.broker.app import BROKER_ERRORS, uses_redis
from webhooks.broker.client import key, redis


def broker_state() -> str:
    """One of "ok", "read-only", "full" and "down". It tries a write, since all but the last answer a ping."""
    try:
        if uses_redis():
            with redis() as client:
                client.set(key("probe"), 1, ex=1)
    except ReadOnlyError:
        return "read-only"
    except OutOfMemoryError:
        return "full"
    except BROKER_ERRORS:
        return "down"
    return "ok"
