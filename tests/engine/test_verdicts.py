"""What follows from a reply, as a table."""

import pytest

from webhooks.engine.leased_deliveries import LeasedDelivery, Target
from webhooks.engine.sql import Entry
from webhooks.engine.verdicts import EXPIRED_LEASE, judge
from webhooks.transport.reply import Fault, Reply

FINAL = ("failed", None)
RETRY = ("retried", 60)


def verdict(profile, reply, *, attempts=0, interruptions=0, options="{}"):
    entry = Entry(1, 1, 1, 1, 1, 100, attempts, interruptions, is_test=False)
    target = Target(1, profile, 1, "", "hmacSha256", "enabled", options)
    found = judge(LeasedDelivery(entry, 1, target, None), reply)
    return found.outcome, found.delay


@pytest.mark.parametrize(
    ("reply", "for_apps", "for_tasks"),
    [
        *((Reply(status), ("succeeded", None), ("succeeded", None)) for status in (200, 204, 299)),
        *((Reply(status), RETRY, RETRY) for status in (101, 301, 408, 429, 500, 599)),
        *((Reply(status), FINAL, RETRY) for status in (400, 404, 410, 499)),
        *(
            (Reply(None, fault=fault), RETRY, RETRY)
            for fault in (Fault.TIMEOUT, Fault.CONNECTION, Fault.RESOLVER_DOWN, Fault.TLS, Fault.PROTOCOL)
        ),
        *(
            (Reply(None, fault=fault), FINAL, RETRY)
            for fault in (Fault.BLOCKED, Fault.INVALID_URL, Fault.NO_SUCH_HOST, Fault.UNTRUSTED_CERTIFICATE)
        ),
        (Reply(None, fault=Fault.TOKEN), RETRY, RETRY),
        (Reply(None, fault=Fault.UNACKNOWLEDGED), ("retried", 0), ("retried", 0)),
        (Reply(None, fault=Fault.TOO_LARGE), ("gave_up", None), ("gave_up", None)),
        (Reply(429, retry_after=5), RETRY, RETRY),
        (Reply(500, retry_after=900), RETRY, RETRY),
        (Reply(503, retry_after=900), ("retried", 900), ("retried", 900)),
        (Reply(429, retry_after=10**6), ("retried", 3600), ("retried", 3600)),
        (EXPIRED_LEASE, ("interrupted", 0), ("interrupted", 0)),
    ],
)
def test_the_first_attempt(reply, for_apps, for_tasks):
    assert (verdict("app", reply), verdict("task", reply)) == (for_apps, for_tasks)


@pytest.mark.parametrize("profile", ["app", "task"])
def test_the_sixth_failure_or_the_tenth_interruption_is_the_last(profile):
    assert verdict(profile, Reply(500), attempts=5) == FINAL
    assert verdict(profile, EXPIRED_LEASE, attempts=5, interruptions=8) == ("interrupted", 0)
    assert verdict(profile, EXPIRED_LEASE, interruptions=9) == ("gave_up", None)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(404),
        Reply(410),
        *(Reply(None, fault=f) for f in (Fault.NO_SUCH_HOST, Fault.UNTRUSTED_CERTIFICATE)),
    ],
)
def test_the_tolerant_policy_retries_every_failure_until_the_schedule_ends(reply):
    tolerant = '{"failure_policy": "tolerant"}'
    assert verdict("app", reply, options=tolerant) == RETRY
    assert verdict("app", reply, options=tolerant, attempts=5) == FINAL
