"""The owner's notices, and their mail, against a real SMTP server."""

from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

from tests.contract.checks import change
from tests.harness.api import eventually, throughout
from tests.harness.ports import LOOPBACK, free_port

NOTICES = "/api/notifications"


class MailServer:
    def __init__(self):
        self.port, self.mails, self._controller = free_port(), [], None

    def start(self):
        self._controller = Controller(self, hostname=LOOPBACK, port=self.port)
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@pytest.fixture
def mail_server():
    server = MailServer()
    yield server
    server.stop()


def test_each_final_failure_leaves_a_notice(api, app, receiver):
    hook = app.subscribe(receiver.script("/hook", 500, 404) + "?token=hush-hush", ordered=True)
    app.publish_many(range(5))
    deliveries = app.wait_for_deliveries(5, "failed")

    notices = app.api.list_all(NOTICES)

    assert notices == [
        {
            "id": notice["id"],
            "clientId": app.client_id,
            "type": "open-platform.webhook.delivery_failed",
            "subscriptionId": hook["id"],
            "deliveryId": delivery["id"],
            "detail": "HTTP 404 Not Found",
            "autoDisabled": delivery is deliveries[0],
            "createdAt": notice["createdAt"],
        }
        for notice, delivery in zip(notices, deliveries, strict=True)
    ]
    assert api.make_app().api.list_all(NOTICES) == []


def test_a_burst_is_one_mail_that_outlasts_an_outage_and_an_auto_disable_is_always_mailed(
    make_stack, mail_server, receiver
):
    stack = make_stack(
        {
            "EMAIL_URL": f"smtp://{LOOPBACK}:{mail_server.port}",
            "DEFAULT_FROM_EMAIL": "hooks@example.com",
            "OPEN_WEBHOOK_PORTAL_PAGE_URL": "https://example.com/{clientId}/webhooks",
            "OPEN_WEBHOOK_AUTO_DISABLE_FAILURES": 302,
        }
    )
    app = stack.api.make_app(ownerEmail="owner@example.com", name="Shop\nBcc: thief@example.com")
    hook = app.subscribe(receiver.script("/hook", 404) + "?token=hush-hush")
    app.publish_many(range(300))
    eventually(lambda: "a mail will be tried again" in stack.logs())
    assert len(app.api.list_all(NOTICES)) == len(app.deliveries(status="failed")) == 300

    mail_server.start()

    [burst] = eventually(lambda: mail_server.mails)
    assert (burst["From"], burst["To"], burst["Bcc"]) == ("hooks@example.com", "owner@example.com", None)
    assert "300 deliveries failed" in burst["Subject"]
    assert "hush" not in burst.get_content()
    assert "\nBcc" not in burst.get_content()
    app.publish()
    throughout(lambda: len(mail_server.mails) == 1, 4)

    app.publish()

    [disabled] = eventually(lambda: mail_server.mails[1:])
    assert "1 subscription disabled, 2 deliveries failed" in disabled["Subject"]
    assert f"https://example.com/{app.client_id}/webhooks" in disabled.get_content()
    assert change(app, hook)["status"] == "disabled"
