"""Thousands of apps with subscriptions, in SQL. The API would take longer than what is timed."""

import json
from collections.abc import Mapping

from cryptography.fernet import Fernet

from benchmarks.measuring import secret_for
from tests.harness.stack import SECRETS, Procfile

INSERT = """
WITH given AS (
    SELECT *, nextval('webhooks_queue_id_seq') AS queue_id, nextval('webhooks_endpoint_id_seq') AS endpoint_id
    FROM unnest(%(client_ids)s::text[], %(urls)s::text[], %(sealed)s::text[])
         AS given (client_id, url, sealed)
), app AS (
    INSERT INTO openplatform_app (client_id, name, owner_email, quota_qps, quota_daily, quota_monthly,
                                  routes_version, created_at, updated_at)
    SELECT DISTINCT client_id, client_id, '', 0, 0, 0, 1, now(), now() FROM given RETURNING id, client_id
), queue AS (
    INSERT INTO webhooks_queue (id, tenant_id, shared_origin, max_concurrency, ordered,
                                first_attempts_in_order, base_window)
    SELECT queue_id, app.id, '', 100, false, false, 2 FROM given JOIN app USING (client_id)
), health AS (
    INSERT INTO webhooks_queuehealth (queue_id, current_window, rank, latency_ms, answered_at, next_start_at)
    SELECT queue_id, 2, 1, 0, 0, 0 FROM given
), endpoint AS (
    INSERT INTO webhooks_endpoint (id, profile, tenant_id, queue_id, masked_url, style, sealed_credentials,
                                   key_id, status, times_enabled, needs_cleanup, created_at, updated_at)
    SELECT endpoint_id, 'app', app.id, queue_id, url, 'hmacSha256', sealed, '', 'enabled', 0, false,
           now(), now()
    FROM given JOIN app USING (client_id)
)
INSERT INTO app_webhook_subscriptions (endpoint_ptr_id, app_id, name, events, filter)
SELECT endpoint_id, app.id, 'Benchmark', '[]', '{}' FROM given JOIN app USING (client_id)
"""


def insert(stack: Procfile, origins: Mapping[str, str], paths: Mapping[str, list[str]]) -> None:
    """Both are by client id."""
    cipher = Fernet(SECRETS["WEBHOOK_ENCRYPTION_KEYS"])
    rows = [(client_id, path) for client_id, its_paths in paths.items() for path in its_paths]
    stack.query(
        INSERT,
        {
            "client_ids": [client_id for client_id, _ in rows],
            "urls": [origins[client_id] + path for client_id, path in rows],
            "sealed": [
                cipher.encrypt(json.dumps({"secret": secret_for(path)}).encode()).decode() for _, path in rows
            ],
        },
    )
    stack.query("ANALYZE")
