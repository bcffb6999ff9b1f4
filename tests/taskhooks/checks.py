"""What the task contract's tests share."""

from concurrent.futures import ThreadPoolExecutor

from tests.harness.api import AGENT

TASKS = f"/api/v1/agents/{AGENT}/tasks"
SECRET = "wh_sec_0123456789abcdef"


def refusal(response, status, code):
    """Checks the error envelope, and returns its message."""
    assert response.status_code == status, response.text
    message = response.json()["error"]["message"]
    assert response.json() == {"success": False, "error": {"code": code, "message": message}}
    return message


def at_once(api, calls):
    """Makes each `(method, path, body)` call on a connection of its own."""

    def call(arguments):
        with api.with_key(api.key) as client:
            return client.request(*arguments)

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(call, calls))
