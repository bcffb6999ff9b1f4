import pytest

from webhooks.transport.headers import InvalidHeader, clean_headers


def clean(headers):
    return clean_headers(headers, reserved_prefixes=["X-Zenith-"])


def test_ordinary_headers_are_kept_with_their_values_trimmed():
    headers = {"Authorization": " Bearer x ", "X-Pair": "1:2", "User-Agent": "Mine", "X-Empty": ""}
    assert clean(headers) == {**headers, "Authorization": "Bearer x"}


@pytest.mark.parametrize(
    "value", ["s3cret\nX: b", "s3cret\n", "s3cret€", "s3cret\0", "s3cret" * 2000, 5, None]
)
def test_a_bad_value_is_refused_by_its_name_alone(value):
    with pytest.raises(InvalidHeader, match="X-Key") as refusal:
        clean({"X-Key": value})
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    "name",
    ["content-TYPE", "Host", "Transfer-Encoding", "TE", "x-zenith-event", "X_Zenith_Event", "Webhook-Id"],
)
def test_a_header_of_ours_cannot_be_set(name):
    with pytest.raises(InvalidHeader, match=f"{name} can't be set"):
        clean({name: "x"})


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({"": "x"}, "not a valid header name"),
        ({"X-A\n": "x"}, "not a valid header name"),
        ({"\ud800": "x"}, "not a valid header name"),
        ({"X-Key: s3cret": ""}, "'X-Key:' is not a valid header name"),
        ({"X" * 129: "x"}, "at most 128"),
        ({"X-A": "1", "x-a": "2"}, "twice"),
        ({f"X-{number}": "" for number in range(51)}, "at most 50"),
        ({f"X-{number}": "x" * 8000 for number in range(3)}, "total"),
    ],
)
def test_bad_names_and_too_many_headers_are_refused(headers, cause):
    with pytest.raises(InvalidHeader, match=cause):
        clean(headers)
