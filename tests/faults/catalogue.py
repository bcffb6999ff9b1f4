"""Every fault by its name. `make soak` inflicts them all."""

from tests.faults import faults, redis_faults, resolver_faults, web_faults

_IN_EITHER_MODE = [
    # Needs a stack that a `Nameserver` serves.
    resolver_faults.resolver_down,
    web_faults.stalled_uploads,
    web_faults.idle_connections,
    web_faults.large_batches,
]
_ON_THE_PROCFILE = [
    faults.nothing,
    faults.worker_killed_in_mid_request,
    faults.worker_terminated_in_mid_request,
    faults.worker_frozen_in_mid_request,
    faults.worker_frozen_in_mid_claim,
    faults.web_killed,
    faults.beat_killed,
    faults.two_beats,
    # Needs faketime, and two workers.
    faults.clocks_wrong,
    redis_faults.redis_flushed,
    redis_faults.redis_restarted_empty,
    redis_faults.redis_frozen,
    redis_faults.redis_down,
    redis_faults.redis_demoted,
    redis_faults.redis_replaced,
    redis_faults.redis_full,
    # These need a PostgreSQL of the stack's own, and the last needs `stack.relay` in front of it.
    faults.postgres_restarted,
    faults.postgres_read_only,
    faults.postgres_silent,
]
_EMBEDDED = [faults.disk_refuses_writes, faults.serve_killed, faults.serve_terminated]

FAULTS = {fault.name: fault for fault in [*_ON_THE_PROCFILE, *_IN_EITHER_MODE]}
EMBEDDED_FAULTS = {fault.name: fault for fault in [*_EMBEDDED, *_IN_EITHER_MODE]}
