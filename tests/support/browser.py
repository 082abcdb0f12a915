"""Drives the playground in headless Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

DESKTOP = {"width": 1200, "height": 800}
PHONE = {"width": 320, "height": 640}
# A write may have to download the belief store's models first.
PATIENCE_MS = 120_000
# Chromium logs every failed request, even one that the page handles.
HANDLED = "Failed to load resource"
FLAGS = ["--disable-gpu", "--disable-software-rasterizer", "--renderer-process-limit=1"]


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "The playground's tests need `chromium` on PATH."
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


class Playground:
    """One tab. It notes each error, and each request that leaves the server's origin."""

    def __init__(self, page, server):
        self.page, self.server = page, server
        self.problems, self.refusals = [], []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: self.problems.append(error.message))
        page.on("console", self._note_message)
        page.on("request", self._note_request)
        page.on("response", self._note_response)

    def _note_message(self, message):
        if message.type in ("error", "warning") and not message.text.startswith(HANDLED):
            self.problems.append(message.text)

    def _note_request(self, request):
        if not request.url.startswith(f"{self.server.url}/"):
            self.problems.append(f"A request to {request.url}")

    def _note_response(self, response):
        if response.status >= 400:
            self.refusals.append(response.status)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def open(self, fragment=""):
        """As a user who has already given the key."""
        self.page.add_init_script(f"sessionStorage.setItem('truthserve-key', '{self.server.key}')")
        self.page.goto(f"{self.server.url}/#{fragment}")
        expect(self["#connecting"]).to_be_hidden()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def ask(self, question, max_tokens):
        self["#max-tokens"].fill(str(max_tokens))
        self["#question"].fill(question)
        self["#question"].press("Enter")
        self.wait_until_idle()

    def submit(self, form, **fields):
        for name, value in fields.items():
            self[f"{form} [name={name}]"].fill(str(value))
        self.page.keyboard.press("Enter")
        self.wait_until_idle()

    def answer_dialog(self, text):
        self["#dialog[open] input"].fill(text)
        self.page.keyboard.press("Enter")

    def wait_until_idle(self):
        self.until("!document.querySelector('.busy')")

    def until(self, condition):
        """Returns sooner than `expect`, which backs off to a try a second."""
        self.page.wait_for_function(f"() => {condition}", polling=50)

    def tab_to(self, selector):
        """Fails if the Tab key never gets there."""
        for _ in range(60):
            if self.page.evaluate("wanted => document.activeElement.matches(wanted)", selector):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"The keyboard cannot reach {selector}")

    def scrolls_sideways(self):
        return self["html"].evaluate("page => page.scrollWidth > page.clientWidth")
