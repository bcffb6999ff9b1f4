import gc

COLLECT_AFTER_BYTES = 32 * 2**20

_bytes_since_collection = 0


def tune_collector() -> None:
    """Call it once all is imported. Python's defaults would walk those objects again and again under load."""
    gc.freeze()
    gc.set_threshold(5000)


def collect_after(body_bytes: int) -> None:
    """The collector counts objects, not bytes, so a few large bodies in reference cycles don't wake it.

    A refusal makes such a cycle: its traceback holds the frame that holds the refusal, and the body.
    """
    global _bytes_since_collection
    _bytes_since_collection += body_bytes
    if _bytes_since_collection > COLLECT_AFTER_BYTES:
        _bytes_since_collection = 0
        gc.collect()
