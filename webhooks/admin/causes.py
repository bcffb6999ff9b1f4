"""Why an attempt failed, and what to do about it, in plain words."""

from webhooks.transport.reply import Fault

_FAULTS: dict[str, str] = {
    Fault.BLOCKED: "The address guard stopped the request, because the host is not a public address. "
    "If it should be reached, add it to OPEN_WEBHOOK_ALLOWED_HOSTS.",
    Fault.INVALID_URL: "The URL cannot be used. Correct it.",
    Fault.NO_SUCH_HOST: "The host name does not exist. Look for a typo or a domain that has expired.",
    Fault.RESOLVER_DOWN: "DNS gave no answer. If many endpoints show this, check the workers' resolver.",
    Fault.UNTRUSTED_CERTIFICATE: "The receiver's certificate has expired, is for another name or comes from "
    "an unknown authority. A private authority goes in WEBHOOK_CA_BUNDLE.",
    Fault.TLS: "No secure connection could be made. The port may not speak HTTPS.",
    Fault.CONNECTION: "The receiver refused or dropped the connection. It may be down or behind a firewall.",
    Fault.TIMEOUT: "The receiver did not answer in time. It may have handled the request all the same.",
    Fault.PROTOCOL: "What answered at that address does not speak HTTP properly.",
    Fault.LOCAL: "The fault was on our side. It used up no attempt and does not count against the endpoint.",
}
_CREDENTIALS = "The receiver did not accept the credentials. Its secret or token may differ from ours."
_GATEWAY = "The receiver is down or overloaded, or its proxy could not reach it."
_STATUSES = {
    401: _CREDENTIALS,
    403: _CREDENTIALS,
    404: "The receiver has nothing at that path. The URL may be wrong or out of date.",
    405: "The receiver does not take POST requests at that path.",
    408: "The receiver gave up waiting for the request.",
    410: "The receiver says that this endpoint is gone for good.",
    413: "The payload is larger than the receiver accepts.",
    429: "The receiver asks for fewer requests.",
    502: _GATEWAY,
    503: _GATEWAY,
    504: _GATEWAY,
}
_CLASSES = {
    2: "The receiver accepted it.",
    3: "The receiver answered with a redirect, which is never followed. Use the final URL.",
    4: "The receiver rejected the request. Its reply may say why.",
    5: "The receiver ran into an error of its own.",
}


def explain(status: int | None, fault: str) -> str:
    if status is None:
        return _FAULTS[fault]
    return _STATUSES.get(status) or _CLASSES.get(status // 100, "The receiver's status is not a known one.")
