"""The console lists devices in natural order."""

import re

import pytest

from tests.web.test_access import sign_in

__all__ = ["sign_in"]


@pytest.mark.parametrize("page", ["/completeness/{}", "/publications/{}/_settings"])
def test_gw_20_comes_before_gw_103_on_every_page_of_a_list(source, sign_in, page):
    devices = [{"name": f"gw-{number}"} for number in (103, 3, 20)]
    source.call("POST", f"/sources/{source.name}/device-imports", {"devices": devices})
    source.set_policy(agent={"flush_interval": 9})
    session, query, names = sign_in(), {"limit": 2}, []
    for _ in range(2):
        text = session.get(page.format(source.name), params=query).text
        names += dict.fromkeys(re.findall(r"gw-\d+", text))
        query["cursor"] = max(re.findall(r"cursor=(\d+)", text), default="")
    assert names == ["gw-3", "gw-20", "gw-103"]
