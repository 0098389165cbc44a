"""What signing out of the console ends, and what it leaves."""

import re
from contextlib import closing

import httpx

from tidegate.ui.cli.commands.up import console_link


def sign_in(source, token):
    browser = httpx.Client(base_url=source.endpoints.api_url, trust_env=False, timeout=60)
    assert browser.post("/sign-in", data={"token": token}).status_code == 303
    return closing(browser)


def sign_out(browser):
    """Return the cookie that the browser had."""
    (cookie,) = browser.cookies.values()
    csrf = re.search(r'name="csrf" value="(\w+)"', browser.get("/audit").text)[1]
    assert browser.post("/sign-out", data={"csrf": csrf}).status_code == 303
    return cookie


def opens_console(source, cookie):
    headers = {"Cookie": f"tidegate_session={cookie}"}
    url = f"{source.endpoints.api_url}/audit"
    return httpx.get(url, headers=headers, trust_env=False, timeout=60).is_success


def opens_api(source, token):
    headers = {"Authorization": f"Bearer {token}"}
    return source.api.get("/tokens/current", headers=headers).is_success


def test_signing_out_of_a_link_ends_its_token_and_no_other(source):
    link, other = (console_link(source.endpoints).partition("#token=")[2] for _ in range(2))
    with sign_in(source, link) as browser, sign_in(source, link) as second:
        cookie = sign_out(browser)
        assert not second.get("/audit").is_success
    assert not opens_api(source, link) and not opens_console(source, cookie)
    assert opens_api(source, other) and opens_api(source, source.endpoints.api_token)


def test_signing_out_ends_a_copied_cookie_and_keeps_a_pasted_token(source):
    body = {"name": "my console", "source": source.name, "expires_in_seconds": 12 * 3600}
    token = source.call("POST", "/tokens", body)["token"]
    with sign_in(source, token) as browser, sign_in(source, token) as second:
        (cookie,) = browser.cookies.values()
        assert opens_console(source, cookie) and not opens_api(source, cookie)
        sign_out(browser)
        assert not opens_console(source, cookie)
        assert second.get("/audit").is_success and opens_api(source, token)
