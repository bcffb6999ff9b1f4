from celery import shared_task
from django.db import transaction

import openplatform
from shop.models import Order


@shared_task
def ship(order_id: int) -> None:
    with transaction.atomic():
        order = Order.objects.get(pk=order_id)
        order.is_shipped = True
        order.save()
        openplatform.publish("order.shipped", {"reference": order.reference}, client_id=order.app.client_id)
