from webhooks.models.endpoints import Endpoint, EndpointHealth, EndpointHour, Queue, QueueHealth
from webhooks.models.log import Attempt, Delivery, Event
from webhooks.models.queueing import QueueEntry, Turn
from webhooks.models.service import Bookmark, Dashboard, Heartbeat, Pause, Submission, Tally
from webhooks.models.tasks import Task, TaskWebhook

__all__ = [
    "Attempt",
    "Bookmark",
    "Dashboard",
    "Delivery",
    "Endpoint",
    "EndpointHealth",
    "EndpointHour",
    "Event",
    "Heartbeat",
    "Pause",
    "Queue",
    "QueueEntry",
    "QueueHealth",
    "Submission",
    "Tally",
    "Task",
    "TaskWebhook",
    "Turn",
]
