"""`tidegate tokens` and `tidegate audit`: who may use the API, and what they did with it."""

import json
from typing import Annotated, Literal

import typer

from tidegate.cli import output
from tidegate.cli.output import Columns, ago
from tidegate.cli.parameters import AsJson, Id, Limit, OfSource, Yes, page_size
from tidegate.cli.session import confirm, connect

app = typer.Typer(help="Who may use the API.")

_COLUMNS: Columns = {
    "Id": "id",
    "Name": "name",
    "Scope": "scope",
    "Source": lambda token: token["source"] or "(all)",
    "Created": ago("created_at"),
    "Revoked": ago("revoked_at"),
}
_ENTRY: Columns = {
    "At": lambda entry: output.clock(entry["at"]),
    "Actor": "actor",
    "Action": "action",
    "Source": "source",
    "Subject": "subject",
    "Detail": lambda entry: json.dumps(entry["detail"]) if entry["detail"] else None,
}


@app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What the audit log calls its user.")],
    scope: Literal["read", "manage"] = "read",
    source: OfSource = None,
    as_json: AsJson = False,
) -> None:
    """Print a new token, which is shown only this once."""
    with connect() as api:
        issued = api.post("/tokens", {"name": name, "scope": scope, "source": source})
    output.note(f"Token {issued['id']} may {scope} {issued['source'] or 'every source'}.")
    output.report(issued, as_json, issued["token"])


@app.command("list")
def list_tokens(source: OfSource = None, as_json: AsJson = False) -> None:
    """List tokens, the revoked ones too."""
    with connect(source) as api:
        output.print_list(api.items("/tokens", source=source), as_json, _COLUMNS, "tokens")


@app.command()
def current(as_json: AsJson = False) -> None:
    """Show which API the commands reach, and with which token."""
    with connect() as api:
        output.print_item(
            api.get("/tokens/current"), as_json, {"API": lambda _: api.url, **_COLUMNS}
        )


@app.command()
def revoke(token: Id, yes: Yes = False, as_json: AsJson = False) -> None:
    """Revoke a token, from its next request on."""
    with connect() as api:
        own = ", which these commands use" if api.get("/tokens/current")["id"] == token else ""
        confirm(f"revoke token {token}{own}", yes)
        api.delete(f"/tokens/{token}")
    output.report({"revoked": token}, as_json, f"Revoked token {token}.")


def audit(
    source: OfSource = None,
    action: Annotated[str | None, typer.Option(help="Only this one: lineage.reset.")] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Show who changed what, newest first."""
    with connect() as api:
        found = api.items("/audit", limit=page_size(limit), source=source, action=action)
        output.print_list(found, as_json, _ENTRY, "entries", limit)
