from webhooks.models.endpoints import Endpoint, EndpointHealth, Queue, QueueHealth
from webhooks.models.log import Attempt, Delivery, Event
from webhooks.models.queueing import QueueEntry, Turn
from webhooks.models.service import Bookmark, Dashboard, Heartbeat, Pause, Tally
from webhooks.models.tasks import Task, TaskWebhook

__all__ = [
    "Attempt",
    "Bookmark",
    "Dashboard",
    "Delivery",
    "Endpoint",
    "EndpointHealth",
    "Event",
    "Heartbeat",
    "Pause",
    "Queue",
    "QueueEntry",
    "QueueHealth",
    "Tally",
    "Task",
    "TaskWebhook",
    "Turn",
]
