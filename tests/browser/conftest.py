"""Chromium, signed in to the console of the real stack. `make test-browser` runs this folder.

`make test-firefox` runs it in Firefox, where the dark scheme cannot be switched on.
"""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.console import Console
from tests.cli.test_verify import gateway
from tests.pipeline.conftest import chained, db, device, source

__all__ = ["chained", "db", "device", "gateway", "source"]

# Without these, Chromium calls its makers' servers.
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    if path := os.environ.get("FIREFOX"):
        with sync_playwright() as playwright:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        return
    if not (path := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        pytest.fail("put chromium on PATH, or name it with CHROMIUM", pytrace=False)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def open_console(browser, source):
    """Sign in with a new token. By default it covers only the test's source."""
    opened = []

    def sign_in(scope="manage", name="on-call", everything=False, **options):
        body = {"name": name, "scope": scope, "source": None if everything else source.name}
        context = browser.new_context(base_url=source.endpoints.api_url, **options)
        opened.append(Console(context.new_page(), source.call("POST", "/tokens", body)))
        return opened[-1].sign_in()

    yield sign_in
    for each in opened:
        each.page.context.close()
    assert [fault for each in opened for fault in each.faults] == []


@pytest.fixture
def console(open_console):
    return open_console()
