import re
import time

import pytest
import stripe
from standardwebhooks import Webhook

from webhooks.transport import signing
from webhooks.transport.signing import generate_secret, standard_key, verify

BODY = '{"text":"Ж😱"}'.encode()
OLD, NEW = generate_secret(), generate_secret()


def timestamped(secrets, age=0):
    return signing.sign(signing.timestamped("X-Acme"), secrets, "event-1", time.time() - age, BODY)


def standard(secrets, age=0):
    return signing.sign(signing.standard(("webhook",)), secrets, "event-1", time.time() - age, BODY)


def test_a_generated_secret_is_new_and_has_the_promised_form():
    assert re.fullmatch("whsec_[0-9a-f]{48}", NEW)
    assert NEW != OLD


@pytest.mark.parametrize("secret", [OLD, NEW], ids=["old", "new"])
def test_independent_verifiers_accept_either_secret_of_an_overlap(secret):
    header = timestamped([OLD, NEW])["X-Acme-Signature"]
    assert stripe.WebhookSignature.verify_header(BODY.decode(), header, secret, 300)
    assert Webhook(secret).verify(BODY, standard([OLD, NEW])) == {"text": "Ж😱"}


@pytest.mark.parametrize("scheme", [signing.timestamped("X"), signing.standard(("webhook",))])
def test_signatures_come_in_the_order_of_their_secrets(scheme):
    both, old, new = (
        signing.sign(scheme, secrets, "a", 1, BODY).popitem()[1] for secrets in ([OLD, NEW], [OLD], [NEW])
    )
    assert both.startswith(old)
    assert both.endswith(new[-40:])


def test_a_public_key_is_no_key_for_an_hmac():
    private = signing.generate_private_key()
    public = signing.public_key_of(private)
    genuine = signing.sign(signing.standard(("webhook",), "ed25519"), [private], "a", time.time(), BODY)
    assert verify(genuine, BODY, public)
    assert not verify(genuine, BODY + b" ", public)
    assert not verify(timestamped([public]), BODY, public)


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
