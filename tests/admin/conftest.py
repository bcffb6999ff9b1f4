"""An operator in headless Chromium, on the shared stacks."""

from functools import cache

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_admin(browser):
    """Logs in. The test fails if a page errs, asks another host for anything, or runs its data as script."""
    contexts, faults = [], []

    def refuse(route):
        faults.append(f"asked for {route.request.url}")
        route.abort()

    def log_in(stack, operator=None):
        name, password = operator or operator_of(stack)
        contexts.append(browser.new_context(base_url=stack.url))
        page = contexts[-1].new_page()
        page.set_default_timeout(15_000)
        page.route(lambda url: not url.startswith(f"{stack.url}/"), refuse)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: faults.append(f"a dialog: {dialog.message}") or dialog.dismiss())
        page.on("response", lambda reply: _is_broken(reply) and faults.append(f"{reply.status} {reply.url}"))
        page.goto("/")
        page.fill("#id_username", name)
        page.fill("#id_password", password)
        page.click("input[type=submit]")
        return page

    yield log_in
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page(open_admin, stack):
    return open_admin(stack)


@cache
def operator_of(stack):
    return stack.create_operator()


def _is_broken(reply):
    return reply.status >= 500 or (reply.status >= 400 and "/static/" in reply.url)
