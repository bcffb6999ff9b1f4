import re
import time

import pytest
import stripe
from standardwebhooks import Webhook

from webhooks.transport.signing import (
    generate_secret,
    standard_key,
    standard_signature,
    timestamped_signature,
    verify,
)

BODY = '{"text":"Ж😱"}'.encode()
OLD, NEW = generate_secret(), generate_secret()


def timestamped(secrets, age=0):
    return {"X-Acme-Signature": timestamped_signature(secrets, int(time.time()) - age, BODY)}


def standard(secrets, age=0):
    now = int(time.time()) - age
    signature = standard_signature(secrets, "event-1", now, BODY)
    return {"webhook-id": "event-1", "webhook-timestamp": str(now), "webhook-signature": signature}


def test_a_generated_secret_is_new_and_has_the_promised_form():
    assert re.fullmatch("whsec_[0-9a-f]{48}", NEW)
    assert NEW != OLD


@pytest.mark.parametrize("secret", [OLD, NEW], ids=["old", "new"])
def test_independent_verifiers_accept_either_secret_of_an_overlap(secret):
    header = timestamped([OLD, NEW])["X-Acme-Signature"]
    assert stripe.WebhookSignature.verify_header(BODY.decode(), header, secret, 300)
    assert Webhook(secret).verify(BODY, standard([OLD, NEW])) == {"text": "Ж😱"}


def test_signatures_come_in_the_order_of_their_secrets():
    assert timestamped_signature([OLD, NEW], 1, BODY).startswith(timestamped_signature([OLD], 1, BODY) + ",")
    assert standard_signature([OLD, NEW], "a", 1, BODY).endswith(standard_signature([NEW], "a", 1, BODY))


@pytest.mark.parametrize("sign", [timestamped, standard])
def test_verify_needs_the_secret_the_body_and_a_recent_time(sign):
    assert verify(sign([OLD, NEW]), BODY, OLD)
    assert verify(sign([OLD, NEW]), BODY, NEW)
    assert not verify(sign([OLD]), BODY, NEW)
    assert not verify(sign([OLD]), BODY, "not a standard secret")
    assert not verify(sign([NEW]), BODY + b" ", NEW)
    assert not verify(sign([NEW], age=600), BODY, NEW)


@pytest.mark.parametrize("value", ["", "t=,v1=", "t=²,v1=a", "t=NOW,v1=é", "t=NOW"])
def test_a_malformed_signature_is_merely_invalid(value):
    assert not verify({"X-Signature": value.replace("NOW", str(int(time.time())))}, BODY, NEW)


@pytest.mark.parametrize(
    "secret", ["c2VjcmV0c2VjcmV0", "whsec_", "whsec_==", "whsec_not base64!", "whsec_éééé"]
)
def test_a_standard_secret_must_be_prefixed_base64(secret):
    with pytest.raises(ValueError, match="whsec_ followed by base64"):
        standard_key(secret)
