from django.contrib import admin
from django.urls import include, path
from rest_framework.routers import SimpleRouter
from shop.views import OrderViewSet

router = SimpleRouter(trailing_slash=False)
router.register("shop/orders", OrderViewSet, "order")

urlpatterns = [
    *router.urls,
    path("", include("openplatform.urls")),
    path("", include("webhooks.urls")),
    path("admin/", admin.site.urls),
]
