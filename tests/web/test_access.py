"""Who may see and change what in the console, over plain HTTP."""

import re
from contextlib import ExitStack

import httpx
import pytest

from tests.pipeline.helpers import rows, start_syncing
from tests.progress import publish, removal
from tidegate.testing.source import ScratchSource
from tidegate.ui.web.app import PARTS


@pytest.fixture
def sign_in(source):
    with ExitStack() as cleanup:

        def session(scope="manage", covers=source.name):
            token = source.call("POST", "/tokens", {"name": "x", "scope": scope, "source": covers})
            made = cleanup.enter_context(
                httpx.Client(base_url=source.endpoints.api_url, trust_env=False)
            )
            assert made.post("/sign-in", data={"token": f" {token['token']}\n"}).status_code == 303
            made.csrf = re.search(r'name="csrf" value="(\w+)"', made.get("/audit").text)[1]
            return made

        yield session


@pytest.fixture
def addresses(source, device, db):
    """Every route but signing in and out, by method, aimed at things of the test's source."""
    device.send("t", rows(1, 1))
    device.publish(b"{oops")
    device.status()
    lists = {"lineages": "/lineages", "reviews": "/schema-reviews", "dead-letters": "/dead-letters"}
    ids = {name: source.items(path)[0]["id"] for name, path in lists.items()}
    start_syncing(source, device, "kept")
    ids["jobs"] = removal(source, db, {})
    for path, more in (("tokens", {}), ("enrolment-tokens", {"max_uses": 1})):
        ids[path] = source.call("POST", f"/{path}", {"name": "x", "source": source.name} | more)[
            "id"
        ]
    found = {"GET": [], "POST": []}
    for route in (route for part in PARTS for route in part.router.routes):
        names = {"source": source.name, "device": device.name, "action": "pause"}
        names |= {"table": "kept", "name": "prices", "step": "release"}
        if "/account/" in route.path:
            names["action"] = "revoke"
        if route.path == "/devices/all":
            found[next(iter(route.methods))].append(f"/devices/all?source={source.name}")
        elif not route.path.startswith(("/results/", "/imports/")):
            (method,) = route.methods
            found[method].append(
                route.path_format.format(id=ids.get(route.path.split("/")[1]), **names)
            )
    assert min(map(len, found.values())) > 8
    with publish(source, db):
        yield found


def statuses(send, addresses, **options):
    return {address: send(address, **options).status_code for address in addresses}


def test_nothing_is_served_without_a_session(source, addresses):
    with httpx.Client(base_url=source.endpoints.api_url, trust_env=False) as nobody:
        for method, paths in addresses.items():
            for path in paths:
                assert nobody.request(method, path).headers["location"].startswith("/sign-in")
        assert nobody.post("/sign-in", data={"token": "tg_guess"}).status_code == 403
        assert not nobody.cookies


def test_every_page_is_served_under_a_strict_policy(sign_in, addresses):
    session = sign_in()
    for address in addresses["GET"]:
        page = session.get(address)
        assert (address, page.status_code, page.headers["cache-control"]) == (
            address,
            200,
            "no-store",
        )
        assert page.headers["content-security-policy"].startswith(
            "default-src 'none'; script-src 'self';"
        )
    assert session.get("/api/v1/sources").status_code == 401


def test_no_change_passes_without_its_scope_its_source_and_its_own_form(sign_in, source, addresses):
    manager, reader = sign_in(), sign_in("read")
    with ScratchSource(source.endpoints) as other:
        stranger = sign_in(covers=other.name)
        before, form = source.items("/audit"), {"source": source.name, "name": "x", "version": "1"}
        for session, csrf, headers in [
            (reader, reader.csrf, {}),
            (stranger, stranger.csrf, {}),
            (manager, "", {}),
            (manager, reader.csrf, {}),
            (manager, manager.csrf, {"Sec-Fetch-Site": "same-site"}),
            (manager, manager.csrf, {"Origin": "http://127.0.0.1:1"}),
        ]:
            found = statuses(
                session.post, addresses["POST"], data=form | {"csrf": csrf}, headers=headers
            )
            assert found == dict.fromkeys(found, 403)
        assert source.items("/audit") == before
        for address in addresses["GET"]:
            page = stranger.get(address)
            assert page.status_code == 403 or source.name not in page.text, address


@pytest.mark.parametrize(
    "wanted", ["//127.0.0.1:1", "/\\127.0.0.1:1", "http://127.0.0.1:1", "/\t/x"]
)
def test_signing_in_leads_only_to_the_consoles_own_pages(source, wanted):
    form = {"token": source.endpoints.api_token, "next": wanted}
    answer = httpx.post(f"{source.endpoints.api_url}/sign-in", data=form, trust_env=False)
    assert answer.headers["location"] == "/"


def test_a_bad_address_or_form_gets_a_page_that_names_the_cause(sign_in, source, addresses):
    session = sign_in()
    for address, status, said in [
        ("/nothing", 404, "Not found"),
        ("/lineages/x", 422, "id"),
        ("/devices?sort=weight", 422, "ort by one of"),
        ("/devices?search=%00", 422, "it must not have a NUL character"),
        ("/?range=1y", 422, "range"),
    ]:
        page = session.get(address)
        assert page.status_code == status and "<h1>" in page.text and said in page.text, address
    for address in addresses["POST"]:
        fields = (
            "name",
            "source",
            "key",
            "value",
            "reason",
            "table",
            "name-0",
            "version",
            "history",
        )
        form = dict.fromkeys(fields, "\0\u0663" * 3) | {"csrf": session.csrf}
        assert session.post(address, data=form).status_code < 500, address
        answer = session.post(address, data=form, follow_redirects=True)
        assert answer.status_code < 500 and "That failed" not in answer.text, address
    assert session.post("/sign-in", content=b"a" * 20_000_000).status_code == 413


def test_a_locked_mirror_holds_up_no_page_and_is_not_shown_as_active(sign_in, source, device, db):
    lineage, session = start_syncing(source, device), sign_in()
    review = source.items("/schema-reviews")[0]["id"]
    with db.transaction():
        db.execute("LOCK TABLE t")
        assert session.get(f"/reviews/{review}", timeout=60).status_code == 503
        assert "cannot be read" in session.get(f"/lineages/{lineage['id']}", timeout=60).text
        device.send("t", rows(1, 1))
        source.lineage("t", staged_rows=1)
        listed = session.get("/lineages").text
        assert "Mirror blocked" in listed and "Active<" not in listed
