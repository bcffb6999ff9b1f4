from django.urls import include, path
from rest_framework.routers import SimpleRouter

from openplatform.api.accounts import AppViewSet, KeyViewSet
from openplatform.api.deliveries import DeliveryViewSet
from openplatform.api.event_types import EventTypeViewSet
from openplatform.api.events import EventViewSet
from openplatform.api.notifications import NoticeViewSet
from openplatform.api.portal_links import PortalLinkViewSet
from openplatform.api.subscriptions import SubscriptionViewSet

router = SimpleRouter(trailing_slash=False)
router.register("api/events", EventViewSet, "event")
router.register("api/app-webhooks/deliveries", DeliveryViewSet, "delivery")
router.register("api/app-webhooks", SubscriptionViewSet, "subscription")
router.register("api/apps/(?P<client_id>[^/]+)/keys", KeyViewSet, "key")
router.register("api/apps", AppViewSet, "app")
router.register("api/portal-links", PortalLinkViewSet, "portal-link")
router.register("api/notifications", NoticeViewSet, "notice")
router.register("api/event-types", EventTypeViewSet, "event-type")

app_name = "openplatform"
urlpatterns = [*router.urls, path("portal/", include("openplatform.portal.urls"))]
