import json
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand
from django_webhook.models import Webhook, WebhookTopic


class Command(BaseCommand):
    help = "Subscribe to new orders."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("secrets", type=json.loads, help="a JSON object of secrets by URL")

    def handle(self, *_: Any, **options: Any) -> None:
        topic = WebhookTopic.objects.get(name="peer_project.Order/create")
        for url, secret in options["secrets"].items():
            webhook = Webhook.objects.create(url=url)
            webhook.topics.add(topic)
            webhook.secrets.create(token=secret)
