"""Under libfaketime, the system call behind `time.sleep` fails."""

import time
from select import select

time.sleep = lambda seconds: select([], [], [], seconds)
