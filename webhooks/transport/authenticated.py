"""A request with an endpoint's own credentials."""

from collections.abc import Mapping, Sequence

from webhooks.transport import client, oauth
from webhooks.transport.headers import basic_authorization
from webhooks.transport.reply import Reply
from webhooks.transport.tls import Identity


def post(
    url: str,
    headers: dict[str, str],
    body: bytes,
    *,
    timeout: float,
    hidden: Sequence[str],
    auth: Mapping[str, str],
    tls: Mapping[str, str],
    owner: int,
) -> Reply:
    """`auth` and `tls` are those of `Credentials`. Requests with the same `owner` share a token."""
    identity = Identity(**tls) if tls else None
    if not auth:
        return client.post(url, headers, body, timeout=timeout, hidden=hidden, identity=identity)

    def send(authorization: str, seconds: float) -> Reply:
        secrets = (*hidden, authorization, auth.get("password") or auth.get("username", ""))
        return client.post(
            url,
            headers | {"Authorization": authorization},
            body,
            timeout=seconds,
            hidden=secrets,
            identity=identity,
        )

    if auth["type"] == "basic":
        return send(basic_authorization(auth["username"], auth["password"]), timeout)
    grant = oauth.Grant(**{name: value for name, value in auth.items() if name != "type"})
    return oauth.send_with_token(send, owner, grant, identity, timeout)
