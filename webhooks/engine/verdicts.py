"""What follows from an attempt. Nothing here touches the database."""

from datetime import timedelta
from enum import StrEnum

from msgspec import Struct

from webhooks.engine.leased_deliveries import LeasedDelivery
from webhooks.engine.profiles import profiles
from webhooks.transport.reply import Fault, Reply

MAX_INTERRUPTIONS = 10
LONGEST_RETRY_AFTER = timedelta(hours=1)


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    RETRIED = "retried"
    FAILED = "failed"
    # A fault on our side, and one that ends the delivery. Neither counts against the endpoint.
    INTERRUPTED = "interrupted"
    GAVE_UP = "gave_up"
    # No request was made: it may no longer be sent, or it goes back to the queue as it was.
    REFUSED = "refused"
    RETURNED = "returned"


# The outcomes of a request that was made, as against what happened on our side.
RECEIVERS_DOING = (Outcome.SUCCEEDED, Outcome.RETRIED, Outcome.FAILED)


_OF_PULLS = (None, Fault.UNACKNOWLEDGED)


class Verdict(Struct, frozen=True):
    outcome: Outcome
    # Seconds until the next try; None where the delivery ends here.
    delay: float | None = None
    disables: bool = False
    # Seconds for which the receiver wants nothing more.
    holds_for: float = 0


class Result(Struct):
    delivery: LeasedDelivery
    reply: Reply
    verdict: Verdict
    ended_at: float
    # False where its lane goes on to another delivery of the same event.
    frees_slot: bool = True

    @property
    def was_a_request(self) -> bool:
        """Then it says how its receiver answers. A delivery that was pulled has no request."""
        return (
            self.verdict.outcome in RECEIVERS_DOING
            and (self.reply.status or self.reply.fault) not in _OF_PULLS
        )


SUCCESS = Verdict(Outcome.SUCCEEDED)
REFUSAL = Verdict(Outcome.REFUSED)
RETURN = Verdict(Outcome.RETURNED, delay=0)
EXPIRED_LEASE = Reply(
    None, fault=Fault.LOCAL, error="Interrupted: the worker stopped before it recorded a result"
)


def judge(delivery: LeasedDelivery, reply: Reply) -> Verdict:
    if reply.status is not None and 200 <= reply.status < 300:
        return SUCCESS
    entry = delivery.entry
    profile = profiles()[delivery.target.profile]
    delays = profile.retry_delays()
    if reply.fault is Fault.LOCAL:
        if (entry.interruptions + 1) % MAX_INTERRUPTIONS == 0:
            return Verdict(Outcome.GAVE_UP)
        # Another worker can take over at once, but a fault such as a missing key takes time to mend.
        return Verdict(Outcome.INTERRUPTED, 0 if reply is EXPIRED_LEASE else delays[0].total_seconds())
    if reply.fault is Fault.TOO_LARGE:
        return Verdict(Outcome.GAVE_UP)
    if reply.fault is Fault.UNACKNOWLEDGED and entry.attempt_count < len(delays):
        return Verdict(Outcome.RETRIED, 0)
    if profile.is_gone(delivery.target, reply):
        return Verdict(Outcome.FAILED, disables=True)
    asked = reply.retry_after if reply.status in (429, 503) else None
    holds_for = min(asked or 0, LONGEST_RETRY_AFTER.total_seconds())
    if profile.is_permanent(delivery.target, reply) or entry.attempt_count >= len(delays):
        return Verdict(Outcome.FAILED, holds_for=holds_for)
    delay = max(delays[entry.attempt_count].total_seconds(), holds_for)
    return Verdict(Outcome.RETRIED, delay, holds_for=holds_for)
