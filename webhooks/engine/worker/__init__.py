"""What runs in a worker: rounds, lanes, the recorder, countdowns and chores."""
