"""`tidegate enrolment-tokens`: the tokens with which units of one image get their own accounts."""

from typing import Annotated

import typer

from tidegate.answers import parse, parse_each
from tidegate.enrolment.models import EnrolmentToken, IssuedEnrolmentToken
from tidegate.terminal import counted
from tidegate.ui.cli import output
from tidegate.ui.cli.output import Columns, ago
from tidegate.ui.cli.parameters import AsJson, ExpiresIn, Id, InSource, OfSource, Yes, parse_seconds
from tidegate.ui.cli.session import confirm, connect

app = typer.Typer(help="Tokens with which units of one image get accounts of their own.")

_COLUMNS: Columns[EnrolmentToken] = {
    "Id": lambda token: token.id,
    "Name": lambda token: token.name,
    "Source": lambda token: token.source,
    "Used": lambda token: f"{token.uses:,} of {token.max_uses:,}",
    "Imported only": lambda token: token.imported_only,
    "Expires": lambda token: output.clock(token.expires_at),
    "Revoked": lambda token: ago(token.revoked_at),
    "Made by": lambda token: token.parent_id,
}


@app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What the audit log calls it.")],
    source: InSource,
    uses: Annotated[int, typer.Option(min=1, help="How many units may enrol with it.")],
    expires_in: ExpiresIn = "30d",
    imported_only: Annotated[
        bool, typer.Option("--imported-only", help="Only for names that were imported.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Print a new enrolment token, which is shown only this once."""
    body = {"name": name, "source": source, "max_uses": uses, "imported_only": imported_only}
    body["expires_in_seconds"] = parse_seconds(expires_in or "")
    with connect() as api:
        issued = parse(IssuedEnrolmentToken, api.post("/enrolment-tokens", body))
    until = output.clock(issued.expires_at)
    output.note(f"Token {issued.id} enrols {counted(uses, 'device')} in {source}, until {until}.")
    output.report(issued, as_json, issued.token)


@app.command("list")
def list_tokens(source: OfSource = None, as_json: AsJson = False) -> None:
    """List enrolment tokens, with their uses."""
    with connect(source) as api:
        found = parse_each(EnrolmentToken, api.items("/enrolment-tokens", source=source))
        output.print_list(found, as_json, _COLUMNS, "enrolment tokens")


@app.command()
def revoke(token: Id, yes: Yes = False, as_json: AsJson = False) -> None:
    """Revoke an enrolment token. The devices that have enrolled keep their accounts."""
    with connect() as api:
        confirm(f"keep any more units from enrolling with token {token}", yes)
        api.delete(f"/enrolment-tokens/{token}")
    output.report({"revoked": token}, as_json, f"Revoked enrolment token {token}.")
