"""`tidegate webhook`: where a source's notifications go."""

import sys
import time
from typing import Annotated

import typer

from tidegate.answers import parse, parse_each
from tidegate.notifications.models import Notification, OpenAlert, WebhookView
from tidegate.terminal import counted
from tidegate.ui.cli import output
from tidegate.ui.cli.output import Columns, ago
from tidegate.ui.cli.parameters import AsJson, Limit, Source, Yes, page_size, source_path
from tidegate.ui.cli.session import Exit, confirm, connect, fail

app = typer.Typer(help="Be told when a cause in `why` begins and ends.")

_TEST_SECONDS = 30

_FIELDS: Columns[WebhookView] = {
    "Address": lambda each: f"{each.host}/…",
    "Format": lambda each: each.format,
    "Set": lambda each: f"{ago(each.created_at)}, by {each.created_by}",
    "Failing": lambda each: each.error and f"since {ago(each.failing_since)}: {each.error}",
    "Waiting": lambda each: each.waiting,
    "Open": lambda each: list(map(_describe, each.alerts)),
    "Secret": lambda each: each.secret,
}
_COLUMNS: Columns[Notification] = {
    "When": lambda each: ago(each.created_at),
    "State": lambda each: f"{each.state}: {each.error}" if each.error else each.state,
    "Text": lambda each: each.text.replace("\n", " "),
}


@app.command("set")
def set_webhook(
    source: Source,
    url: Annotated[str, typer.Argument(help="Its address, or - to read that from standard input.")],
    format: Annotated[
        str, typer.Option(metavar="json|alertmanager", help="Slack takes json.")
    ] = "json",
    as_json: AsJson = False,
) -> None:
    """Name the address to tell. It needs a token for all sources."""
    body = {"url": sys.stdin.readline(4096) if url == "-" else url, "format": format}
    with connect() as api:
        made = parse(WebhookView, api.request("PUT", _path(source), body=body))
    output.print_item(made, as_json, _FIELDS)
    if not as_json:
        output.note(f"The secret is not shown again. To try it: tidegate webhook test {source}")


@app.command()
def show(source: Source, as_json: AsJson = False) -> None:
    """Show whether it works, and the causes that it was told of and that go on."""
    with connect() as api:
        output.print_item(parse(WebhookView, api.get(_path(source))), as_json, _FIELDS)


@app.command()
def notifications(source: Source, limit: Limit = 20, as_json: AsJson = False) -> None:
    """List what it was sent, newest first."""
    with connect() as api:
        items = api.items(f"{_path(source)}/notifications", limit=page_size(limit))
        found = parse_each(Notification, items)
        output.print_list(found, as_json, _COLUMNS, "notifications", limit)


@app.command()
def test(source: Source, as_json: AsJson = False) -> None:
    """Send it a test, and exit with 1 unless it takes that."""
    path, deadline = _path(source), time.monotonic() + _TEST_SECONDS
    with connect() as api, output.spinner("Waiting for the webhook"):
        sent = parse(Notification, api.post(f"{path}/test"))
        while sent.state == "waiting" and time.monotonic() < deadline:
            time.sleep(0.3)
            latest = parse_each(Notification, api.items(f"{path}/notifications", limit=100))
            sent = next((each for each in latest if each.id == sent.id), sent)
        error = sent.error or parse(WebhookView, api.get(path)).error
    if sent.state != "delivered":
        fail(f"the test is not delivered: {error or 'it still waits its turn'}", Exit.NO)
    output.report(sent, as_json, "The webhook has taken the test.")


@app.command()
def delete(source: Source, yes: Yes = False) -> None:
    """Stop telling it, and forget its address."""
    confirm(f"stop the notifications of {source}", yes)
    with connect() as api:
        api.request("DELETE", _path(source))
    output.say(f"{source} has no webhook now.")


def _path(source: str) -> str:
    return f"{source_path(source)}/webhook"


def _describe(alert: OpenAlert) -> str:
    return f"{alert.cause} ({counted(alert.devices, 'device')})" if alert.devices else alert.cause
