"""What recorded results mean beyond their deliveries: for endpoints, queues, owners and the logs."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from webhooks.db import clock
from webhooks.db.statements import together
from webhooks.engine import endpoints, sql
from webhooks.engine.leased_deliveries import Target
from webhooks.engine.monitoring import counters
from webhooks.engine.profiles import FinalFailure, profiles
from webhooks.engine.verdicts import RECEIVERS_DOING, Outcome, Result
from webhooks.models import Endpoint
from webhooks.transport.reply import Fault

logger = logging.getLogger("hooklane.deliveries")

ENABLED = Endpoint.Status.ENABLED


def update_queues(results: Sequence[Result]) -> None:
    """Locks them in the order of their ids, so that two workers cannot deadlock."""
    news: dict[int, sql.QueueNews] = {}
    for result in results:
        queue_id, reply = result.delivery.entry.queue_id, result.reply
        item = news.get(queue_id) or news.setdefault(queue_id, sql.QueueNews(queue_id))
        if not result.was_a_request:
            continue
        # A quick refusal holds nothing up, so for the window it is as good as an answer.
        if reply.fault in (Fault.TIMEOUT, Fault.RESOLVER_DOWN):
            item.timeouts += 1
            item.timed_out_start = max(item.timed_out_start, result.ended_at - reply.duration_ms / 1000)
        else:
            item.answers += 1
            item.answer_ms += reply.duration_ms
        if result.verdict.holds_for:
            url = result.delivery.target.url_digest
            item.held_url = 0 if item.held_until and item.held_url != url else url
            item.held_until = max(item.held_until, result.ended_at + result.verdict.holds_for)
    sql.UPDATE_QUEUE_HEALTH([news[pk] for pk in sorted(news)], now=clock.unix_time())


def apply(results: Sequence[Result]) -> None:
    """Inside the transaction that records them, under their queues' locks."""
    if not results:
        return
    now = clock.utc_now()
    sent = [result for result in results if result.verdict.outcome in RECEIVERS_DOING]
    endpoint_news, disablers = _endpoint_news(sent)
    with_a_chart = {r.delivery.target.id for r in sent if profiles()[r.delivery.target.profile].counts_hours}
    charted = [news for news in endpoint_news if news.endpoint_id in with_a_chart]
    together(
        sql.UPDATE_ENDPOINT_HEALTH.given(endpoint_news, now=now),
        sql.ADD_TO_ENDPOINT_HOURS.given(charted, hour=counters.minute_of(now) // 60),
    )
    disabled_ids = _disable([result.delivery.target for result in disablers.values()])
    if retried := {result.delivery.target.id for result in sent if result.verdict.outcome is Outcome.RETRIED}:
        # A retry that is scheduled just after its endpoint was disabled has to be cleaned up too.
        stopped = Endpoint.objects.filter(pk__in=retried, needs_cleanup=False).exclude(status=ENABLED)
        Endpoint.objects.filter(pk__in=endpoints.lock_free_ones(stopped)).update(needs_cleanup=True)

    failures = defaultdict(list)
    for result in results:
        delivery = result.delivery
        if result.verdict.outcome in (Outcome.FAILED, Outcome.GAVE_UP) and not delivery.entry.is_test:
            disabled = delivery.target.id in disabled_ids and disablers[delivery.target.id] is result
            failures[delivery.target.profile].append(FinalFailure(delivery, result.reply.error, disabled))
    for profile, its_failures in failures.items():
        profiles()[profile].report_failures(its_failures)
    # Last, as every worker writes these rows.
    sql.ADD_TO_COUNTERS(counters.count(results, now))


def log(results: Sequence[Result]) -> None:
    log_successes = logger.isEnabledFor(logging.DEBUG)
    for result in results:
        delivery, outcome = result.delivery, result.verdict.outcome
        if outcome is Outcome.SUCCEEDED and not log_successes:
            continue
        logger.log(
            logging.DEBUG if outcome is Outcome.SUCCEEDED else logging.WARNING,
            "delivery %s",
            outcome,
            extra={
                "event_id": delivery.message.event_id,
                "delivery_id": delivery.entry.delivery_id,
                "endpoint_id": delivery.target.id,
                "attempt": delivery.entry.attempt_count + 1,
                "response_status": result.reply.status,
                "error": result.reply.error,
            },
        )


def _disable(targets: Sequence[Target]) -> list[int]:
    """One whose rows a caller's transaction holds is left to its next failure."""
    if not targets:
        return []
    free = endpoints.lock_free_ones(
        Endpoint.objects.filter(pk__in=[one.id for one in targets], status=ENABLED)
    )
    ids = [one.id for one in targets if one.id in free and profiles()[one.profile].prepare_to_disable(one)]
    endpoints.disable(Endpoint.objects.filter(pk__in=ids), automatically=True)
    return ids


def _counts_against_endpoint(result: Result) -> bool:
    return result.verdict.outcome is Outcome.FAILED and not result.delivery.entry.is_test


def _endpoint_news(results: Sequence[Result]) -> tuple[list[sql.EndpointNews], dict[int, Result]]:
    """Also returns, by endpoint, the result that disables it."""
    news: dict[int, sql.EndpointNews] = {}
    # Of those that are enabled.
    failing_since: dict[int, float] = {}
    now = clock.unix_time()
    if failing := {result.delivery.target.id for result in results if _counts_against_endpoint(result)}:
        for endpoint in Endpoint.objects.filter(pk__in=failing).select_related("health"):
            news[endpoint.pk] = sql.EndpointNews(
                endpoint.pk, endpoint.consecutive_failures, endpoint.times_enabled
            )
            if endpoint.status == ENABLED:
                failing_since[endpoint.pk] = endpoint.failing_since or now

    disablers: dict[int, Result] = {}
    for result in results:
        target = result.delivery.target
        item = news.get(target.id) or news.setdefault(target.id, sql.EndpointNews(target.id))
        setattr(item, result.verdict.outcome, getattr(item, result.verdict.outcome) + 1)
        if result.verdict.outcome is Outcome.SUCCEEDED:
            item.failures, item.times_enabled, item.failing_since = 0, max(item.times_enabled, 0), 0
        elif item.failing_since < 0 and not result.delivery.entry.is_test:
            item.failing_since = now
        if _counts_against_endpoint(result):
            item.failures += 1
            if target.id in failing_since:
                seconds = now - failing_since[target.id] if item.failing_since else 0
                profile = profiles()[target.profile]
                if result.verdict.disables or profile.has_failed_enough(
                    target, in_a_row=item.failures, seconds=seconds
                ):
                    disablers.setdefault(target.id, result)
    return list(news.values()), disablers
