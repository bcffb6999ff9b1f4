import gc


def tune_collector() -> None:
    """Call it once all is imported. Python's defaults would walk those objects again and again under load."""
    gc.freeze()
    gc.set_threshold(5000)
