"""An operator in headless Chromium, on the shared stacks."""

import pytest

from tests.harness.browsing import follow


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
