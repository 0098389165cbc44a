"""A form is done once across the API's processes, and Postgres cannot read its result."""

import re
from concurrent.futures import ThreadPoolExecutor

from tests.browser.test_openid import api
from tests.web.pages import form_of
from tests.web.test_access import sign_in
from tidegate.local.ports import free_port
from tidegate.local.waiting import wait_until

__all__ = ["sign_in"]


def test_a_form_that_is_sent_to_two_processes_at_once_is_done_once(stack, source, sign_in, db):
    session, port = sign_in(), free_port()
    action, fields = form_of(session.get("/devices/new"), "Add the device")
    hosts = [source.endpoints.api_url, f"http://127.0.0.1:{port}"]

    def send(host):
        return session.post(f"{host}{action}", data=fields | {"name": "pump"}, timeout=60)

    def password_at(address):
        return re.findall(r'id="password">([^<]+)', session.get(address, timeout=60).text)

    with api(stack, port), ThreadPoolExecutor(6) as pool:
        (result,) = {answer.headers["location"] for answer in pool.map(send, hosts * 3)}
        (password,) = wait_until(lambda: password_at(hosts[0] + result), "it has no result")
        assert password_at(hosts[1] + result) == [password]
    assert len(source.items("/audit", action="device.create")) == 1

    own = [result.rpartition("/")[2]]
    ((stored,),) = db.execute("SELECT outcome FROM tidegate.console_results WHERE id = %s", own)
    assert password.encode() not in stored
    assert sign_in().get(result).status_code == 404
    age = "UPDATE tidegate.console_results SET sent_at = now() - interval '61 min' WHERE id = %s"
    db.execute(age, own)
    assert session.get(send(hosts[0]).headers["location"]).status_code == 404
    assert len(source.items("/audit", action="device.create")) == 1

    db.execute("UPDATE tidegate.console_results SET backend_pid = 0 WHERE id = %s", own)
    assert "may have been done in whole or in part" in session.get(result).text
