"""The events that the benchmarks publish."""

import random
import string
from pathlib import Path
from typing import Any

import msgspec

from tests.harness.api import EVENT_TYPE


class Payload(msgspec.Struct, frozen=True):
    type: str
    data: msgspec.Raw

    def event_for(self, client_id: str) -> dict[str, Any]:
        return {"type": self.type, "clientId": client_id, "data": self.data}


def generated(size: int, count: int = 50) -> list[Payload]:
    """Nested objects of about `size` bytes, the same on every run."""
    chance = random.Random(size)

    def word(length: int) -> str:
        return "".join(chance.choices(string.ascii_lowercase, k=length))

    def item() -> dict[str, Any]:
        seller = {"id": chance.randrange(10**6), "url": f"https://example.com/sellers/{word(8)}"}
        return {"sku": word(12), "price": chance.randrange(10**5) / 100, "gift": False, "seller": seller}

    def order() -> msgspec.Raw:
        items: list[dict[str, Any]] = []
        data = {"id": chance.randrange(10**12), "customer": {"name": word(10)}, "items": items, "note": ""}
        while (room := size - len(msgspec.json.encode(data))) > 130:
            items.append(item())
        return msgspec.Raw(msgspec.json.encode({**data, "note": word(room)}))

    return [Payload(EVENT_TYPE, order()) for _ in range(count)]


def read(path: Path) -> list[Payload]:
    """JSON Lines, with one {"type": ..., "data": ...} a line."""
    payloads = msgspec.json.Decoder(Payload).decode_lines(path.read_bytes())
    if not payloads:
        raise ValueError(f"{path} holds no events")
    return payloads


SMALL = generated(1024)
