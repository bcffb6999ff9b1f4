from django.db.models import QuerySet
from rest_framework import mixins, serializers, viewsets

import openplatform
from openplatform.views import GateMixin
from shop.models import Order
from shop.tasks import ship

MOST_ORDERS = 3


class OrderSerializer(serializers.ModelSerializer):
    class Meta:
        model = Order
        fields = ["id", "reference", "is_shipped"]
        read_only_fields = ["is_shipped"]


class OrderViewSet(GateMixin, mixins.CreateModelMixin, viewsets.ReadOnlyModelViewSet):
    required_scope = {"get": "shop:order:view", "post": "shop:order:create"}
    serializer_class = OrderSerializer

    def get_queryset(self) -> QuerySet[Order]:
        return Order.objects.filter(app=self.app)

    def perform_create(self, serializer: OrderSerializer) -> None:
        order = serializer.save(app=self.app)
        openplatform.publish("order.created", {"reference": order.reference}, client_id=self.app.client_id)
        if self.get_queryset().count() > MOST_ORDERS:
            # The order is rolled back, and its event with it.
            raise serializers.ValidationError(f"An app may have {MOST_ORDERS} orders.")
        ship.delay_on_commit(order.pk)
