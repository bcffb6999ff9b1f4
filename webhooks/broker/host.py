"""A host project's broker, as its own Celery app has it."""

import logging
import re
from typing import Any

from celery import Celery, current_app
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from kombu import Connection
from kombu.transport import redis

from webhooks.broker.redis_url import TIMEOUTS, VERIFIED

logger = logging.getLogger("hooklane.broker")

_COPIED = ("transport", "user", "password", "port", "vhost", "pool_limit")


def celery_conf() -> Any:
    """Call it in the thread that imported the project: Celery keeps a current app for each."""
    # Celery's stand-in, in a project that leaves its app to `celery -A` to import.
    if current_app.main == "default" and hasattr(settings, "CELERY_BROKER_URL"):
        return Celery(set_as_current=False, fixups=[], config_source=settings, namespace="CELERY").conf
    return current_app.conf


def broker_settings(conf: Any) -> dict[str, Any]:
    """Empty under the settings that projects use for their tests, which must run without Redis."""
    try:
        return redis_settings(conf)
    except ImproperlyConfigured:
        if not conf.task_always_eager and not str(conf.broker_write_url).startswith("memory://"):
            raise
    logger.warning("Celery has no Redis broker, as in tests: events are stored, and not sent")
    return {}


def redis_settings(conf: Any) -> dict[str, Any]:
    url, tls = conf.broker_write_url, conf.broker_use_ssl
    if not url:
        raise ImproperlyConfigured(
            "Hooklane found no Celery broker. Set CELERY_BROKER_URL, or import your Celery app in your "
            "project's __init__.py. For tests without Redis, set it to memory://"
        )
    if str(url).startswith("rediss://") and not (tls and isinstance(tls, dict)):
        tls = VERIFIED
    _require_redis(url, conf)
    return {f"broker_{name}": conf[f"broker_{name}"] for name in _COPIED} | {
        "broker_url": url,
        "broker_use_ssl": tls,
        "broker_transport_options": conf.broker_transport_options | TIMEOUTS,
    }


def _require_redis(url: Any, conf: Any) -> None:
    try:
        connection = Connection(url, transport=conf.broker_transport, ssl=VERIFIED)
        transport = connection.get_transport_cls()
    except (ValueError, KeyError, ImportError):
        # Their texts may quote a part of the password.
        transport = object
    if not issubclass(transport, redis.Transport) or not re.fullmatch("/?[0-9]*", connection.virtual_host):
        raise ImproperlyConfigured(
            "Hooklane needs Celery's broker_url (CELERY_BROKER_URL) to be Redis, as in redis://host:6379/0, "
            "rediss://, redis+socket:// or sentinel://, with any / ? # @ ; in the password percent-encoded"
        )
    if issubclass(transport, redis.SentinelTransport):
        if not conf.broker_transport_options.get("master_name"):
            raise ImproperlyConfigured("Sentinel needs a master_name in Celery's broker_transport_options")
    elif len(connection.alt) > 1:
        raise ImproperlyConfigured(
            "Hooklane needs one Redis in Celery's broker_url (CELERY_BROKER_URL). For failover, use sentinel://"
        )
