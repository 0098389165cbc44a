"""The protocol's page is true to the code."""

import re
from pathlib import Path

import msgspec

from tidegate.schemas.decode import decode
from tidegate.schemas.downlink import Control, Receipt
from tidegate.schemas.rejections import Code

PAGE = (Path(__file__).parents[2] / "docs/reference/protocol.md").read_text(encoding="utf-8")


def test_its_examples_are_valid():
    rows, samples, control, status, receipt, report = map(
        str.encode, re.findall(r"```json\n(.*?)```", PAGE, re.S)
    )
    assert decode("sync/rows/batch", rows).last_commit_seq == 44
    assert decode("sync/telemetry/batch", samples).kind == "telemetry"
    assert decode("sync/ingest/request", status).tables
    assert decode("sync/ingest/request", report).publications
    for text, kind in ((control, Control), (receipt, Receipt)):
        assert msgspec.to_builtins(msgspec.json.decode(text, type=kind)) == msgspec.json.decode(
            text
        )


def test_it_names_every_rejection_code():
    assert [code for code in Code if f"`{code}`" not in PAGE] == []
