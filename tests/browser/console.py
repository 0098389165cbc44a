"""A signed-in page, and the checks that every page must pass."""

from contextlib import contextmanager
from urllib.parse import urlsplit

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

LOOKS = [("dark", 375), ("light", 1280)]
_SEND = """async (button) => {
  const body = new URLSearchParams(new FormData(button.form, button));
  const address = button.getAttribute("formaction") ?? button.form.getAttribute("action") ?? "";
  await fetch(address, { method: "POST", body, redirect: "manual" });
}"""


class Console:
    def __init__(self, page, token):
        self.page, self.token, self.faults = page, token, []
        self.main = page.get_by_role("main")
        page.on("console", self._note_message)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("dialog", lambda dialog: self.faults.append(f"a dialog: {dialog.message}"))
        page.on("request", self._check_host)

    def sign_in(self):
        self.page.goto(f"/sign-in#token={self.token['token']}")
        self.click("Sign in")
        return self.shows("Overview")

    def open(self, address):
        self.page.goto(address)
        return self

    def control(self, name):
        link, button = (self.page.get_by_role(r, name=name, exact=True) for r in ("link", "button"))
        return link.or_(button)

    def click(self, name):
        self.control(name).first.click()
        self.page.wait_for_load_state()
        return self

    def field(self, label):
        roles = ("textbox", "searchbox", "combobox", "checkbox")
        first, *rest = (self.page.get_by_role(role, name=label, exact=True) for role in roles)
        for other in rest:
            first = first.or_(other)
        return first

    def shows(self, *texts):
        for text in texts:
            expect(self.main).to_contain_text(text)
        return self

    def lacks(self, *texts):
        for text in texts:
            expect(self.main).not_to_contain_text(text)
        return self

    def refreshed(self, *texts):
        """Have the page refresh now and not in three seconds, and wait for what that shows."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        return self.shows(*texts)

    def click_twice(self, name):
        """As in a double click on a slow network: the first is done, and its answer never seen."""
        self.control(name).first.evaluate(_SEND)
        return self.click(name)

    def start_sending(self, name):
        self.control(name).first.evaluate(f"(button) => void ({_SEND})(button).catch(() => {{}})")

    def fault_of(self, label):
        """The text that a wrong field is marked with."""
        expect(field := self.field(label)).to_have_attribute("aria-invalid", "true")
        return self.page.locator(f"[id='{field.get_attribute('aria-describedby')}']").inner_text()

    def check(self):
        """The page passes axe and fits, dark on a phone and light on a desktop."""
        for scheme, width in LOOKS:
            self.page.emulate_media(color_scheme=scheme)
            self.page.set_viewport_size({"width": width, "height": 800})
            results = Axe().run(self.page)
            assert results.violations_count == 0, results.generate_report()
            assert self.page.evaluate("document.documentElement.scrollWidth") <= width
        return self

    @contextmanager
    def refused(self, status):
        """Expect an answer with an error status. Chromium logs each, so take those lines too."""
        with self.page.expect_response(lambda response: response.status == status):
            yield
        self.faults[:] = [each for each in self.faults if f"status of {status}" not in each]

    def _note_message(self, message):
        # A refresh gets this whenever it meets a lock, such as that of an approval.
        if "status of 503" not in message.text:
            self.faults.append(message.text)

    def _check_host(self, request):
        if urlsplit(request.url).hostname != "127.0.0.1":
            self.faults.append(f"a request for {request.url}")
