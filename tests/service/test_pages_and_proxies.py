"""Which paths get Django's middleware, and what a proxy in front changes."""

import re

import pytest
from django.test import RequestFactory

from config.http.client_address import client_address
from tests.harness.api import Api, unique
from tests.harness.stack import QUICK, Procfile

PROXY = "10.0.0.1"


@pytest.fixture(scope="module")
def proxied(postgres, redis):
    with Procfile(workers=0, beats=0, env=QUICK | {"BEHIND_TLS_PROXY": "true"}) as stack:
        yield stack


def log_in(stack, name, password, forwarded):
    secure = {"X-Forwarded-Proto": "https", "Origin": stack.url.replace("http", "https"), **forwarded}
    with Api(stack.url) as api:
        token = re.search(r"csrftoken=(\w+)", api.get("/admin/login/", headers=secure).headers["Set-Cookie"])[
            1
        ]
        form = {"username": name, "password": password, "csrfmiddlewaretoken": token}
        headers = secure | {"Cookie": f"csrftoken={token}"}
        return api.session.post(f"{api.url}/admin/login/", form, headers=headers, allow_redirects=False)


def test_a_guesser_locks_out_only_itself_whatever_address_it_claims(proxied):
    name, password = proxied.create_operator()
    operator, guesser = "198.51.100.7", "203.0.113.9"

    def as_guesser(password, claimed):
        forged = {"X-Forwarded-For": f"{claimed}, {guesser}", "X_Forwarded_For": claimed}
        return log_in(proxied, name, password, forged).status_code

    assert [as_guesser("wrong", operator) for _ in range(5)] == [200, 200, 200, 200, 429]
    assert as_guesser(password, "192.0.2.1") == 429
    assert log_in(proxied, name, password, {"X-Forwarded-For": operator}).status_code == 302


@pytest.mark.parametrize(
    ("proxies", "forwarded", "address"),
    [
        (0, "192.0.2.1", PROXY),
        (1, "", PROXY),
        (1, "unknown", PROXY),
        (1, "192.0.2.9, 192.0.2.1", "192.0.2.1"),
        (2, "192.0.2.9,192.0.2.1, 10.0.0.2", "192.0.2.1"),
        (2, "192.0.2.1", PROXY),
        (1, "192.0.2.1:50123", "192.0.2.1"),
        (1, "::ffff:192.0.2.1", "192.0.2.1"),
        (1, "2001:db8:1:2:3::4", "2001:db8:1:2::"),
        (1, "[2001:db8:1:2::5]:50123", "2001:db8:1:2::"),
    ],
)
def test_a_clients_address_is_what_the_outermost_proxy_saw(settings, proxies, forwarded, address):
    settings.PROXY_COUNT = proxies
    request = RequestFactory().get("/", REMOTE_ADDR=PROXY, HTTP_X_FORWARDED_FOR=forwarded)

    assert client_address(request) == address


def test_no_post_and_no_api_path_is_redirected_to_https(proxied):
    def status(method, path):
        return proxied.api.request(method, path).status_code

    assert [status("GET", path) for path in ("/", "/api/docs", "/api/schema", "/api/no")] == [
        301,
        301,
        200,
        404,
    ]
    assert [status("POST", path) for path in ("/api/no", "/a2a/", "/admin/login/", "/no")] == [
        404,
        404,
        400,
        400,
    ]


def test_the_metrics_answer_to_any_host(api):
    assert api.get("/metrics", headers={"Host": "10.1.2.3:8000"}).status_code == 200
    assert api.with_key(None).get("/metrics", headers={"Host": "10.1.2.3:8000"}).status_code == 401


def test_only_the_apis_own_routes_skip_the_middleware(api):
    def has_middleware(path):
        return "X-Frame-Options" in api.get(path).headers

    assert all(map(has_middleware, ["/", "/elsewhere", "/api/nothing", "/api/docs", "/admin/login/"]))
    assert not any(map(has_middleware, ["/api/apps", "/a2a/agent", "/healthz", "/readyz", "/metrics"]))
    assert "CSRF" in api.post("/").text
    assert api.post("/admin").status_code == 400


def test_an_unknown_api_path_is_404_in_its_apis_envelope(api):
    assert api.post(f"/api/{unique('nothing')}", {}).json()["code"] == 404
    assert api.post("/api/v1/nothing", {}).json()["error"]["code"] == "not_found"
