"""Pages in a real browser, and forms without one."""

import html
import re

from axe_playwright_python.sync_playwright import Axe

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"


class Tabs:
    """Notes it if a page errs, asks another host for anything, or runs its data as script."""

    def __init__(self, browser):
        self.browser, self.faults, self._contexts = browser, [], []

    def open(self, *origins, **options):
        def refuse(route):
            self.faults.append(f"asked for {route.request.url}")
            route.abort()

        self._contexts.append(self.browser.new_context(base_url=origins[0], **options))
        page, note = self._contexts[-1].new_page(), self.faults.append
        page.set_default_timeout(15_000)
        page.route(re.compile(f"^(?!({'|'.join(map(re.escape, origins))})/)"), refuse)
        page.on("pageerror", lambda error: note(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and note(line.text))
        page.on("dialog", lambda dialog: note(f"a dialog: {dialog.message}") or dialog.dismiss())
        page.on("response", lambda reply: _is_broken(reply) and note(f"{reply.status} {reply.url}"))
        return page

    def close(self):
        for context in self._contexts:
            context.close()


def _is_broken(reply):
    return reply.status >= 500 or (reply.status >= 400 and re.search("/(static|assets)/", reply.url))


def follow(page, target, **options):
    """Clicks, and waits until the next page has loaded. A click alone returns while that is under way."""
    with page.expect_navigation():
        target.click(**options)


def enter(page, target):
    """As `follow`, with the Enter key in a form's field."""
    with page.expect_navigation():
        target.press("Enter")


def flaws_of(page):
    """What axe-core finds, and whether the page is wider than its window."""
    found = Axe().run(page).response["violations"]
    flaws = [f"{one['id']}: {node['html'][:150]}" for one in found for node in one["nodes"][:2]]
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        flaws.append("it scrolls sideways")
    return flaws


def hidden_inputs(text):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', text)
    return {name: html.unescape(value) for name, value in found}


def shown_secret(text):
    return re.search('id="secret">([^<]+)', text)[1]
