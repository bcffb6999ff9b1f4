"""What the claim reads. It never reads the log, so its cost doesn't grow with the history."""

from django.db import models
from django.db.models import Q

from webhooks.models.endpoints import Endpoint, Queue
from webhooks.models.log import UNCHECKED, Delivery, Event


class QueueEntry(models.Model):
    """An unfinished delivery's place in its queue. It is deleted when the delivery ends."""

    class State(models.TextChoices):
        READY = "ready"
        LEASED = "leased"
        # For a retry, or for the end of a Retry-After.
        WAITING = "waiting"
        # Behind an earlier delivery of its ordering key.
        HELD = "held"

    class Ordering(models.IntegerChoices):
        """For how long an entry holds back the later ones of its key."""

        NONE = 0
        UNTIL_ATTEMPTED = 1
        UNTIL_FINISHED = 2

    # A position is the delivery's id. Manual retries subtract this to go first; replays add it to go last.
    OUT_OF_ORDER = 2**60

    delivery = models.OneToOneField(Delivery, primary_key=True, related_name="entry", **UNCHECKED)
    queue = models.ForeignKey(Queue, related_name="entries", **UNCHECKED)
    endpoint = models.ForeignKey(Endpoint, related_name="+", **UNCHECKED)
    event = models.ForeignKey(Event, related_name="+", **UNCHECKED)
    position = models.BigIntegerField()
    # Unix time. Ready or held: since when. Leased: when the lease ends. Waiting: when it is due.
    due_at = models.FloatField()
    lease = models.BigIntegerField(null=True)
    lane = models.IntegerField(null=True)
    # When a subscriber took its lease, which then has no lane.
    pulled_at = models.FloatField(null=True)
    # What it was given then, for its attempt's `request`.
    pulled_request = models.TextField(null=True)
    size = models.IntegerField()
    attempt_count = models.IntegerField()
    interruptions = models.IntegerField()
    is_test = models.BooleanField()
    # Its event has more deliveries than lanes, so its requests have to be counted across workers.
    is_wide = models.BooleanField(db_default=False)
    # A hash of the event's ordering key, or 0 without one. Keys are compared within an endpoint.
    order_key = models.BigIntegerField(db_default=0)
    # The claim sets it, so a change of the queue's order applies to its backlog too.
    ordering = models.SmallIntegerField(choices=Ordering, db_default=Ordering.NONE)
    state = models.CharField(max_length=7, choices=State)

    class Meta:
        indexes = [
            models.Index(fields=["queue", "position"], condition=Q(state="ready"), name="entry_ready"),
            models.Index(fields=["queue", "due_at"], condition=Q(state="leased"), name="entry_in_flight"),
            models.Index(fields=["due_at"], condition=Q(state="leased", is_wide=True), name="entry_wide"),
            models.Index(fields=["due_at"], condition=Q(state="waiting"), name="entry_due"),
            models.Index(fields=["queue", "position"], condition=Q(state="waiting"), name="entry_waiting"),
            models.Index(fields=["queue", "position"], condition=Q(state="held"), name="entry_held"),
            models.Index(
                fields=["endpoint", "order_key", "position"], condition=Q(ordering__gt=0), name="entry_order"
            ),
        ]


class Turn(models.Model):
    """Tells the claim to look at a queue. Every ready entry has one at or before its position.

    Publishers only add turns, so they wait for no worker and hold up none. A claim takes all of a queue's
    turns at once, and leaves one if entries remain.
    """

    class Tier(models.IntegerChoices):
        """The first three are the queue's `QueueHealth.Rank`."""

        HEALTHY = 0
        UNPROVEN = 1
        TIMING_OUT = 2
        # Healthy, and back for more: apart from the rest, so that a quiet queue waits behind no backlog.
        BACKLOGGED = 3

    pk = models.CompositePrimaryKey("queue", "due_at", "position")
    queue = models.ForeignKey(
        Queue, models.CASCADE, related_name="turns", db_constraint=False, db_index=False
    )
    # Unix time.
    due_at = models.FloatField()
    position = models.BigIntegerField()
    # What brings it forward: any result of its queue, and a free slot of this event.
    awaited_event = models.BigIntegerField(null=True)
    awaits_results = models.BooleanField(db_default=False)
    tier = models.SmallIntegerField(choices=Tier)

    class Meta:
        indexes = [
            models.Index(fields=["tier", "due_at"], name="turn_due"),
            models.Index(
                fields=["awaited_event", "tier"], condition=Q(awaited_event__isnull=False), name="turn_event"
            ),
        ]
