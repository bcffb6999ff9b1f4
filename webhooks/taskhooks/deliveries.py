"""The delivery log in the task contract's words."""

from uuid import UUID

from django.db.models import Case, F, FilteredRelation, Q, QuerySet, Value, When

from webhooks.models import Delivery, QueueEntry, TaskWebhook

PENDING, SUCCEEDED, FAILED, DEAD_LETTER = STATUSES = ("pending", "succeeded", "failed", "dead_letter")

_PK_MASK = (1 << 48) - 1


def public_id(event_uuid: UUID, delivery_pk: int) -> UUID:
    """The event's UUID with the row's key as its last group, which spares the log a column and an index."""
    return UUID(int=event_uuid.int & ~_PK_MASK | delivery_pk)


def log() -> QuerySet[Delivery]:
    """Each row has its `task_status` and its last attempt's facts, all read in one statement."""
    is_last = Q(attempts__sequence=F("attempt_count") + F("interruptions"))
    return (
        Delivery.objects.filter(profile=TaskWebhook.PROFILE)
        .annotate(last=FilteredRelation("attempts", condition=is_last))
        .annotate(
            event_uuid=F("event__uuid"),
            task_status=Case(
                When(state=Delivery.State.SUCCEEDED, then=Value(SUCCEEDED)),
                When(state=Delivery.State.FAILED, then=Value(DEAD_LETTER)),
                When(
                    entry__state=QueueEntry.State.WAITING, next_attempt_at__isnull=False, then=Value(FAILED)
                ),
                default=Value(PENDING),
            ),
            last_response_status=F("last__response_status"),
            last_fault=F("last__fault"),
            last_error=F("last__error"),
            last_attempted_at=F("last__created_at"),
        )
    )


def find(delivery_id: str) -> Delivery | None:
    """The row of `log` that has this public id. Takes any text."""
    try:
        wanted = UUID(delivery_id)
    except ValueError:
        return None
    found = log().filter(pk=wanted.int & _PK_MASK).first()
    return found if found and public_id(found.event_uuid, found.pk) == wanted else None  # type: ignore[attr-defined]
