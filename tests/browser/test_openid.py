"""Signing in as a person, at a real OpenID provider. It is another site, as `localhost`."""

import json
import shutil
import socket
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.console import Console
from tests.deploy.roles import Process, program
from tests.pipeline.helpers import start_syncing
from tidegate.local.ports import free_port
from tidegate.testing.source import ScratchSource

HERE = Path(__file__).parent
INSTALLED = HERE.parents[1] / ".venv" / "provider"
ACCOUNTS = {
    "ada": {"name": "Ada Lovelace", "email": "ada@example.com", "groups": ["staff", "on-call"]},
    "root": {"name": "Ro Ot", "email": "root@example.com", "groups": ["admins", "on-call"]},
    "eve": {"name": "<b>Eve", "email": "eve@example.com", "groups": ["sales"]},
}


@contextmanager
def listening(stack, port, command, settings):
    def accepts():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with Process(stack.data_dir, f"sign-in-{port}", program(command, settings)) as process:
        process.wait_to("listen", accepts)
        yield


def api(stack, port, **settings):
    own = {f"TIDEGATE_{name.upper()}": value for name, value in settings.items()}
    variables = stack.endpoints.server_environment() | own | {"TIDEGATE_API_PORT": str(port)}
    return listening(stack, port, ["tidegate", "run", "api"], variables)


@pytest.fixture(scope="module")
def site(stack):
    """A source, an API of its own that trusts the provider, and the provider."""
    if not (INSTALLED / "node_modules").exists():
        pytest.fail("`make test-browser` installs the provider, and needs npm", pytrace=False)
    port, issuer_port = free_port(), free_port()
    url = f"http://127.0.0.1:{port}"
    client = {"client_id": "console", "client_secret": "s3cret"}
    clients = [client | {"redirect_uris": [f"{url}/sign-in/callback"]}]
    wanted = json.dumps({"port": issuer_port, "clients": clients, "accounts": ACCOUNTS})
    script = shutil.copy(HERE / "provider" / "provider.js", INSTALLED)
    with ExitStack() as running:
        source = running.enter_context(ScratchSource(stack.endpoints))
        groups = {
            "staff": "monitor",
            "on-call": [f"operate:{source.name}", "manage:no_such_source"],
            "admins": "manage",
        }
        settings = {f"oidc_{name}": value for name, value in client.items()}
        settings |= {"oidc_issuer": f"http://localhost:{issuer_port}"}
        running.enter_context(listening(stack, issuer_port, ["node", script, wanted], {}))
        running.enter_context(api(stack, port, **settings, oidc_groups=json.dumps(groups)))
        yield SimpleNamespace(url=url, source=source)


@pytest.fixture
def visitor(browser, site):
    with browser.new_context(base_url=site.url) as context:
        yield Console(context.new_page(), None)


def log_in(visitor, name, address="/"):
    visitor.open(address).click("Sign in with localhost").field("Name").fill(name)
    return visitor.click("Log in")


def test_groups_give_scopes_and_sources_and_the_audit_log_has_the_name(site, visitor):
    source = site.source
    lineage = start_syncing(source, source.device(), first=[{"id": 1, "v": "a row's value"}])
    visitor.open("/sign-in").check()
    log_in(visitor, "ada", f"/lineages/{lineage['id']}").shows("monitor sees no rows")
    expect(visitor.page.get_by_role("banner")).to_contain_text("Monitors all sources")
    expect(visitor.control("Pause")).to_have_count(0)

    visitor.click("Switch").shows("Your rights").check()
    expect(visitor.main.get_by_role("button")).to_have_count(2)
    visitor.click(f"Operates {source.name}").shows("a row's value")
    visitor.click("Pause").shows("stops sending").click("Pause").shows("Held")
    actors = {e["action"]: e["actor"].partition("#")[0] for e in source.items("/audit")[::-1]}
    assert actors["lineage.pause"] == actors["rows.read"] == "Ada Lovelace <ada@example.com>"

    csrf = visitor.control("Sign out").get_attribute("value")
    for grant in ("manage", "manage:no_such_source", f"manage:{source.name}"):
        answer = visitor.page.request.post("/account", form={"csrf": csrf, "grant": grant})
        assert answer.status == 403 and "do not allow" in answer.text()

    cookies = visitor.page.context.cookies()
    visitor.click("Sign out").page.context.add_cookies(cookies)
    visitor.open("/").shows("Your session has ended")


def test_revoking_a_persons_token_ends_their_session(site, visitor):
    log_in(visitor, "root").shows("Overview")
    expect(visitor.control("Switch")).to_have_count(0)
    entries = site.source.call("GET", "/audit", action="person.sign_in")["items"]
    entry = next(each for each in entries if each["subject"] == "Ro Ot <root@example.com>")
    assert entry["detail"] == {"subject": "root", "grants": [{"scope": "manage", "source": None}]}
    site.source.call("DELETE", f"/tokens/{entry['actor'].rpartition('#')[2]}")
    visitor.open("/").shows("Your session has ended")


def test_a_token_that_a_person_makes_outlasts_their_session(site, visitor):
    log_in(visitor, "root", "/tokens").field("Name").fill("nightly")
    visitor.main.locator("form[method=post] [name=source]").select_option(site.source.name)
    visitor.click("Make the token").shows("Copy it now").click("Sign out").shows("Sign in")
    (made,) = site.source.items("/tokens")[-1:]
    assert (made["name"], made["revoked_at"]) == ("nightly", None)
    lasts = datetime.fromisoformat(made["expires_at"]) - datetime.fromisoformat(made["created_at"])
    assert lasts.days == 90


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("eve", "<b>Eve <eve@example.com> is in no group that may use Tidegate"),
        ("nobody", "did not sign you in: no such account"),
    ],
)
def test_somebody_with_no_right_is_told_why(visitor, name, said):
    log_in(visitor, name).shows(said).open("/devices").shows("Sign in with localhost")


def test_a_code_counts_only_once_and_only_in_the_browser_that_asked(browser, site, visitor):
    visitor.open("/sign-in").click("Sign in with localhost").field("Name").fill("ada")
    begun = visitor.page.context.cookies(site.url)
    with visitor.page.expect_request("**/sign-in/callback?*") as sent:
        visitor.click("Log in").shows("Overview")
    with browser.new_context(base_url=site.url) as context:
        other = Console(context.new_page(), None)
        other.open(sent.value.url).shows("not begun in this browser")
        other.click("Sign in with localhost").open(sent.value.url).shows(
            "not begun in this browser"
        )
        context.add_cookies(begun)
        other.open(sent.value.url).shows("the provider failed: invalid_grant")


def test_tokens_still_work_while_the_provider_is_down(stack):
    port, closed = free_port(), free_port()
    settings = {"oidc_client_id": "console", "oidc_groups": '{"staff": "read"}'}
    with (
        api(stack, port, oidc_issuer=f"http://127.0.0.1:{closed}", **settings),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        page = client.get("/sign-in/provider")
        assert page.status_code == 502 and "with the provider failed" in page.text
        client.post("/sign-in", data={"token": stack.endpoints.api_token})
        assert client.get("/audit").status_code == 200
