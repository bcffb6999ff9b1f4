"""For a load balancer or an orchestrator. They need no key, so they say nothing of apps or causes."""

from django.db import Error
from django.http import HttpRequest, JsonResponse

from webhooks.broker.health import broker_state
from webhooks.db.connections import borrowed_connection
from webhooks.engine.monitoring import status


def healthz(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


@borrowed_connection()
def readyz(request: HttpRequest) -> JsonResponse:
    """Only the database decides: without the other parts, events are still accepted and kept."""
    broker = broker_state()
    try:
        workers, beat, paused = status.live_workers(), _word(status.beat_is_alive()), status.paused()
    except Error:
        report = {"database": "down", "broker": broker, "workers": None, "beat": None, "paused": None}
        return JsonResponse({"status": "down", **report}, status=503)
    delivers = broker == beat == "ok" and workers and not paused
    return JsonResponse(
        {
            "status": "ok" if delivers else "degraded",
            "database": "ok",
            "broker": broker,
            "workers": workers,
            "beat": beat,
            "paused": paused,
        }
    )


def _word(works: bool) -> str:
    return "ok" if works else "down"
