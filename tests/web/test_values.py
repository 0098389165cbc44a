"""The console shows a review's misfits and readings, and takes the choice."""

from tests.pipeline.helpers import drained
from tests.web.pages import submit
from tests.web.test_access import sign_in

__all__ = ["sign_in"]


def test_a_review_that_is_open_again_shows_why_and_takes_a_reading(source, device, sign_in):
    sent = [{"id": n, "seen_at": 799322400, "n": value} for n, value in enumerate([1, 2, "<b>"])]
    device.send("t", sent)
    source.approve("t")
    drained(source, device)
    review, session = source.review("t"), sign_in()
    address = f"/reviews/{review['id']}"
    page = session.get(address).text
    for text in ("Some values do not fit n", "&lt;b&gt;", "Read it as seconds_since_2001"):
        assert text in page
    previewed = f"{address}?type-1=seconds_since_2001"
    assert "Approved." in submit(session, previewed, "Approve").text
    row = source.mirror("t")[2]
    assert (row["seen_at"].year, row["n"]) == (2026, "<b>")
