"""An operator in headless Chromium, on the shared stacks."""

import pytest

from tests.harness.browsing import follow, hidden_inputs


def as_shown(response):
    """What a browser would send of the form as it stands."""
    values = {field.name: field.value() for field in response.context["form"]}
    shown = {name: value for name, value in values.items() if value is not None and value is not False}
    return shown | hidden_inputs(response.content.decode())


@pytest.fixture
def open_admin(tabs):
    def log_in(stack, operator=None, **options):
        name, password = operator or stack.operator
        page = tabs.open(stack.url, **options)
        page.goto("/")
        page.fill("#id_username", name)
        page.fill("#id_password", password)
        follow(page, page.locator("input[type=submit]"))
        return page

    return log_in


@pytest.fixture
def page(open_admin, stack):
    return open_admin(stack)
