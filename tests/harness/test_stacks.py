import psutil

from tests.harness.api import eventually


def test_a_shared_stack_delivers_and_its_database_can_be_read(stack, app, receiver):
    subscription = app.subscribe(receiver.script("/hook", 500, 200))
    event_id = app.publish()
    (delivery,) = app.wait_for_deliveries()
    assert [request.event_id for request in receiver.requests()] == [event_id] * 2
    assert receiver.requests()[0].is_signed_with(subscription["secret"])
    assert stack.query("SELECT state FROM webhooks_delivery WHERE id = %s", [delivery["id"]]) == [
        ("succeeded",)
    ]


def test_a_private_stack_restarts_on_its_data_and_leaves_no_process_behind(make_embedded, receiver):
    stack = make_embedded()
    app = stack.api.make_app()
    app.subscribe(receiver.url())
    stack.restart({"OPEN_WEBHOOK_HEADER_PREFIX": "X-Acme"})
    event_id = app.publish()
    assert receiver.wait()[0].headers["X-Acme-Event-Id"] == event_id

    members = [member for process in stack.processes for member in process.family()]
    stack.workers[0].freeze()
    stack.kill()
    eventually(lambda: not any(map(is_alive, members)))


def is_alive(member):
    try:
        return member.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
