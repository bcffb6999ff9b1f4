from urllib.parse import urlsplit

import pytest

from tests.harness.api import Api, data_of
from tests.harness.browsing import hidden_inputs

NEW_ENDPOINT = {
    "sign_mode": "hmacSha256",
    "max_concurrency": 100,
    "transport": "push",
    "failure_policy": "strict",
}


def link_of(app, **fields):
    return data_of(app.api.post("/api/portal-links", fields))["url"]


class Portal(Api):
    """A link's pages, without a browser. Paths are relative to the link."""

    def __init__(self, url):
        super().__init__(url)
        self.token = urlsplit(url).path.split("/")[2]

    def form(self, path="endpoints/new"):
        return hidden_inputs(self.get(path).text)

    def send(self, path, form, **headers):
        return self.session.post(self.url + path, form, headers=headers, timeout=30)


@pytest.fixture
def portal(app):
    with Portal(link_of(app)) as pages:
        yield pages
