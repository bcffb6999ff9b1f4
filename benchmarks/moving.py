"""Importing 50,000 apps with 100,000 subscriptions, and a broadcast to them: python -m benchmarks.moving"""

import json
import time
from collections.abc import Iterator

from benchmarks.measuring import peak_memory, percentile, require
from benchmarks.service import Service, Subscriber
from benchmarks.sink import Sink
from tests.harness.api import EVENT_TYPE
from tests.harness.installation import ROOT, user_python
from tests.harness.processes import Process
from tests.harness.stack import Procfile
from tests.harness.waiting import eventually

APPS = 50_000
LIVE_RATE, LIVE_SECONDS = 40, 15


def main() -> None:
    with Sink() as sink, Procfile(workers=2) as stack:
        service, file = Service(stack, sink), stack.folder / "setup.jsonl"
        file.write_text("".join(json.dumps(line) + "\n" for line in _lines(sink)))
        _command(stack, "Importing them", "import_setup", str(file))
        _command(stack, "The same file again", "import_setup", str(file))
        _command(stack, "Exporting them", "export_setup")
        require(
            "subscriptions", stack.query("SELECT count(*) FROM app_webhook_subscriptions")[0][0], 2 * APPS
        )

        [live] = service.add_apps(1, 1, prefix="/live/", events=[EVENT_TYPE])
        sink.behave("/live/", timed=True)
        print(f"Live traffic alone: {_live_latency(service, live)}")
        began = time.monotonic()
        stack.api.publish(type="cms.content.published", broadcast=True)
        accepted = time.monotonic() - began
        meanwhile = _live_latency(service, live)
        sink.wait(APPS, "/app/")
        print(
            f"A broadcast was accepted in {accepted * 1000:.0f} ms, and had reached {APPS:,} apps after "
            f"{time.monotonic() - began:.0f} s. Live traffic meanwhile: {meanwhile}"
        )
        require("requests", sink.count("/app/"), APPS)


def _lines(sink: Sink) -> Iterator[dict[str, object]]:
    for number in range(APPS):
        yield {"kind": "app", "clientId": f"app-{number}", "name": f"App {number}"}
        for topic in ("cms.*", "app.*"):
            yield {
                "kind": "subscription",
                "clientId": f"app-{number}",
                "externalId": f"{number} {topic}",
                "name": topic,
                "url": sink.url(f"/app/{number}"),
                "events": [topic],
                "secret": f"secret-of-the-app-{number}",
                "headers": {"X-Token": str(number)},
            }


def _command(stack: Procfile, title: str, *arguments: str) -> None:
    command = Process(
        title, [user_python(), "manage.py", *arguments], stack.folder, stack.environment(), cwd=ROOT
    )
    began = time.monotonic()
    command.start()
    with peak_memory([command]) as megabytes:
        eventually(lambda: not command.running, 600)
    last_line = command.log().splitlines()[-1][:80]
    print(f"{title}: {time.monotonic() - began:.0f} s, {megabytes[0]:.0f} MB. {last_line}", flush=True)


def _live_latency(service: Service, live: Subscriber) -> str:
    before, count = service.sink.count("/live/"), LIVE_RATE * LIVE_SECONDS
    service.publish_timed(live, rate=LIVE_RATE, count=count)
    service.sink.wait(before + count, "/live/")
    delays = service.latencies_ms(live.paths[0])[before:]
    return f"p50 {percentile(delays, 50):.0f} ms, p99 {percentile(delays, 99):.0f} ms"


if __name__ == "__main__":
    main()
