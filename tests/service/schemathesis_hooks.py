"""Loaded by the Schemathesis command in `test_openapi`."""

import json
import os

import schemathesis

KNOWN = json.loads(os.environ["KNOWN_IDS"])


def _on_loopback(value):
    """A made-up URL would be looked up, and sent deliveries."""
    if isinstance(value, dict):
        return {
            name: os.environ["RECEIVER_URL"]
            if name == "url" and isinstance(item, str)
            else _on_loopback(item)
            for name, item in value.items()
        }
    return value


@schemathesis.hook
def before_call(context, case, **_):
    case.body = _on_loopback(case.body)
    # Real ids, so that calls get past 404 and successes are checked too. Deletes would use them up.
    prefix = max((prefix for prefix in KNOWN if case.path.startswith(prefix)), key=len)
    if case.method.upper() != "DELETE" and case.meta.generation.mode.is_positive:
        for name in (case.path_parameters or {}).keys() & KNOWN[prefix].keys():
            case.path_parameters[name] = KNOWN[prefix][name]
        if isinstance(case.body, dict):
            case.body.update({name: KNOWN["/"][name] for name in case.body.keys() & KNOWN["/"].keys()})
