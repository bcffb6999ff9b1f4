from django.urls import path
from rest_framework.routers import SimpleRouter

from webhooks.taskhooks.api.a2a import A2AView
from webhooks.taskhooks.api.rest import TaskDeliveryViewSet, TaskViewSet, TaskWebhookViewSet

TASKS = "api/v1/agents/(?P<agent_id>[^/]+)/tasks"
WEBHOOKS = f"{TASKS}/(?P<task_id>[^/]+)/webhooks"

router = SimpleRouter(trailing_slash=False)
router.register(TASKS, TaskViewSet, "task")
router.register(WEBHOOKS, TaskWebhookViewSet, "task-webhook")
router.register(f"{WEBHOOKS}/(?P<webhook_id>[^/]+)/deliveries", TaskDeliveryViewSet, "task-delivery")

app_name = "webhooks"
urlpatterns = [*router.urls, path("a2a/<str:agent_id>", A2AView.as_view(), name="a2a")]
