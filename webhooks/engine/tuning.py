"""The numbers that shape the engine's behaviour, each with its reason. Times are seconds.

What an operator may change is in `webhooks.conf`. A batch size that concerns one file alone stays there.
"""

# An event's requests in flight, and so the lanes of a round. The contracts fix it.
LANES = 5

# Rounds

# A chord and its transactions cost as much as a hundred requests, so a round takes many.
ROUND_REQUESTS = 250
ROUND_BYTES = 8 * 2**20
# Under load the next round is left to fill. Each pair is the wait for each delivery of the last round,
# and the most. The longer wait of the two counts.
LINGERS = ((0.008, 0.025), (0.002, 0.05))
# Where deliveries wait for a limit and not for a round, a long wait would only slow them.
LINGERS_BEHIND = ((0.0001, 0.025),)
# A full worker waits this long before it passes a wake-up on to the others.
PASS_ON = 0.02
# And this long where only its share for unproven or timing-out queues is full, which can last for days.
PASS_ON_DOUBTFUL = 0.25
# The first and the longest wait for a queue that another worker has locked.
LOCKED_WAITS = (0.004, 0.1)
# A lane whose message hasn't come by then goes back.
LANE_MESSAGE_PATIENCE = 2

# Shares of a worker's WEBHOOK_CONCURRENCY. They leave room for a healthy queue, whatever else hangs.

UNPROVEN_SHARE = 1 / 2
TIMING_OUT_SHARE = 1 / 4
# For requests beyond their queue's base window. Young ones get less, which leaves some to queues that
# keep answering when others begin to hang.
EXTRA_SHARE, YOUNG_EXTRA_SHARE = 1 / 2, 2 / 5
# For those three kinds together.
RISKY_SHARE = 7 / 8
# For one app, and for those of its queues that are not known to be healthy.
APP_SHARE, DOUBTFUL_APP_SHARE = 3 / 4, 1 / 4
# Requests to queues that are not known to be healthy start this many in this time, since hundreds of new
# connections at once, and later their timeouts, would hold up all else. Each answer that such requests have
# had in the last DOUBTFUL_MEMORY adds one, so a crowd of new queues that answer soon goes at full speed.
DOUBTFUL_STARTS, DOUBTFUL_PACE, DOUBTFUL_MEMORY = 24, 0.05, 1.0
# Smaller bodies are bounded by their count alone, so that large ones that hang cannot crowd them out.
LARGE_BODY = 32 * 1024
WORKER_BYTES = 64 * 2**20
RISKY_BYTES = 48 * 2**20
# Beside those, for bodies that a template has made much larger than their events.
GROWN_BYTES = 64 * 2**20

# Turns

# How often each `Turn.Tier` is served where all have queues waiting.
TIER_WEIGHTS = (16, 4, 2, 8)
# A visit to a queue costs as much as several entries, so under a backlog it takes this many at once.
VISIT_ENTRIES = 16
# They seldom send anything, and must not make a claim long.
MOST_TIMING_OUT_VISITS = 50
# A claim reads turns from where the last one found the first, less this much for commits under way.
# Otherwise it would walk every dead row that a backup's snapshot keeps.
TURN_MARGIN = 1.0
# Where this many unproven queues are due, each gets one request, which tells soonest which of them hang.
MANY_UNTRIED = 32
# Writing `QueueHealth.leases_from` pays only for a busy queue.
PICKS_WORTH_A_BOOKMARK = 20
# Entries at the head of a queue may be unable to go, so a claim reads deeper, up to a bound.
READING_DEPTHS = (1, 2, 8, 32)
MOST_ENTRIES_READ = 2500
# A queue that one worker had no room for is offered again after this, or at its next result.
NO_ROOM_PAUSE = 0.5
# The shortest and the longest wait for an event's slot. A slot that comes free ends it sooner.
SLOT_WAITS = (0.5, 30.0)
# Asking who else waits for an event's last slot reads all of its deliveries, so a claim asks for few.
MOST_LAST_SLOTS = 8

# Receivers that hang

# Requests that have had no answer for this long, and for twice the usual, may be hanging.
STALL = 1.0
# Or their worker may have died. So one more is sent after this, and again at twice the interval.
STALL_PROBE = 3.0
# After this many timeouts in a row, each makes the pause before the next request longer by one timeout.
# One delivery's whole schedule fits before that.
TIMEOUTS_WITHOUT_PAUSE = 6
LONGEST_PAUSE_IN_TIMEOUTS = 30

# Chains. Where an event has more subscribers than lanes, a lane takes several quick ones to send one by
# one, which saves a claim between them. What it hasn't started in time goes back.

CHAIN_SECONDS = 0.2
CHAIN_LENGTH = 25
UNPROVEN_LATENCY = 0.015

# Rate limits. Requests get start times this far ahead, and go back if they miss them by more than the
# slack. They are spaced as if a second were longer by the slack, so no sliding second holds too many.

PACING_HORIZON = 0.25
PACING_SLACK = 0.05
# A queue gets more start times once those it has reach no further than this, so each round takes several.
PACING_REFILL = PACING_HORIZON / 2
# For the round's messages to arrive.
PACING_LEAD = 0.01

# Recording

RECORD_BATCH = 500
# How long a result waits for others of its lane, and how long where no delivery waits for it.
RECORD_LINGER, UNAWAITED_LINGER = 0.01, 0.1
RECORD_RETRY = 0.5

# Countdowns. A later retry gets its own from a sweep, as a message that waits sits in a worker's memory.

COUNTDOWN_HORIZON = 120
TICKS_A_SECOND = 20
