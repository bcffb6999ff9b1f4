import signal
from contextlib import suppress
from typing import Any

import requests
from django.core.management.base import BaseCommand, CommandError, CommandParser

from openplatform.access.keys import KEY_FORMAT
from openplatform.forwarder import Forwarder, Refused
from openplatform.subscriptions.defaults import subscription_defaults
from openplatform.subscriptions.receivers import checked_signature
from webhooks import exact_json, json_input, validation
from webhooks.conf import items
from webhooks.errors import Invalid
from webhooks.listener import Listener
from webhooks.transport import signing
from webhooks.transport.urls import clean_url
from webhooks.wording import camel_case

PORT = 9000
ONLY_WITH_FROM = ("key", "app", "forward_to", "events")


class Command(BaseCommand):
    help = (
        "Receives deliveries on this machine, and prints each with whether its signature is valid. "
        "With --from, it fetches an app's live events from a remote Hooklane instead."
    )
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, help=f"default: {PORT}")
        parser.add_argument(
            "--secret", help="a secret, or a whpk_ public key; with --from, the one to sign with"
        )
        parser.add_argument("--signature", metavar="JSON", help="the scheme of the custom sign mode")
        parser.add_argument("--from", dest="source", metavar="URL", help="the remote Hooklane")
        parser.add_argument("--key", help="an API key for it")
        parser.add_argument("--app", metavar="CLIENT_ID", help="with a platform key")
        parser.add_argument("--events", metavar="TYPE[,TYPE]", help="default: all")
        parser.add_argument("--forward-to", metavar="URL", help="post each delivery there")

    def handle(self, **options: Any) -> None:
        options["secret"] = options["secret"] and options["secret"].strip()
        try:
            if options["signature"]:
                written = json_input.decode(exact_json.DECODER, options["signature"], name="--signature")
                options["signature"] = validation.apply(checked_signature, written, "--signature")
            with suppress(KeyboardInterrupt):
                self._fetch(**options) if options["source"] else self._receive(**options)
        except Invalid as refusal:
            raise CommandError(refusal.worded(camel_case)) from None

    def _receive(self, *, port: int | None, secret: str | None, signature: Any, **options: Any) -> None:
        for name in filter(options.get, ONLY_WITH_FROM):
            raise CommandError(f"--{name.replace('_', '-')} needs --from")
        signature = signature or validation.nullable(checked_signature)(
            subscription_defaults().get("signature")
        )
        scheme, port = signature and signing.custom(**signature), PORT if port is None else port
        try:
            listener = Listener(port, secret=secret, scheme=scheme, write=self._print)
        except (OSError, OverflowError) as error:
            raise CommandError(f"--port: cannot listen on {port}: {error}") from None
        self._print(f"Listening on http://127.0.0.1:{listener.server_port}/")
        with listener:
            listener.serve_forever()

    def _fetch(self, *, source: str, key: str | None, forward_to: str | None, **options: Any) -> None:
        if options["port"] is not None:
            raise CommandError("--port is not for --from, which opens none; did you mean --forward-to?")
        if not key or not KEY_FORMAT.fullmatch(key := key.strip()):
            raise CommandError("--key: --from needs an API key, which is oag_ and 64 hex digits")
        source = validation.apply(clean_url, source, "--from")
        if forward_to:
            whole = forward_to if "://" in forward_to else f"http://{forward_to}"
            forward_to = validation.apply(clean_url, whole, "--forward-to")
        fields = {
            "clientId": options["app"],
            "secret": options["secret"],
            "events": items(options["events"] or ""),
            "signMode": options["signature"] and "custom",
            "signature": {camel_case(name): one for name, one in (options["signature"] or {}).items()},
        }
        given = {name: value for name, value in fields.items() if value}
        forwarder = Forwarder(source, key, given, forward_to, self._print)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            forwarder.subscribe()
            try:
                forwarder.run()
            finally:
                forwarder.unsubscribe()
        except (Refused, requests.RequestException) as error:
            raise CommandError(f"{source}: {error}") from None

    def _print(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()
