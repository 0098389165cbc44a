"""`tidegate tokens`, `enrolment-tokens` and `audit`: who is let in, and what they did."""

import json
from collections.abc import Sequence
from typing import Annotated

import typer

from tidegate.access.models import AuditEntry, IssuedToken, Scope, Token
from tidegate.answers import parse, parse_each
from tidegate.enrolment.models import EnrolmentToken, IssuedEnrolmentToken
from tidegate.terminal import counted
from tidegate.ui.cli import output
from tidegate.ui.cli.output import Columns, ago
from tidegate.ui.cli.parameters import (
    AsJson,
    ExpiresIn,
    Id,
    InSource,
    Limit,
    OfSource,
    Yes,
    page_size,
    parse_seconds,
)
from tidegate.ui.cli.session import confirm, connect

app = typer.Typer(help="Who may use the API.")

_COLUMNS: Columns[Token] = {
    "Id": lambda token: token.id,
    "Name": lambda token: token.name,
    "Scope": lambda token: token.scope,
    "Source": lambda token: token.source or "(all)",
    "Created": lambda token: ago(token.created_at),
    "Revoked": lambda token: ago(token.revoked_at),
    "Expires": lambda token: token.expires_at and output.clock(token.expires_at),
    "Made by": lambda token: token.parent_id,
}
_ENTRY: Columns[AuditEntry] = {
    "At": lambda entry: output.clock(entry.at),
    "Actor": lambda entry: entry.actor,
    "Action": lambda entry: entry.action,
    "Source": lambda entry: entry.source,
    "Subject": lambda entry: entry.subject,
    "Detail": lambda entry: json.dumps(entry.detail) if entry.detail else None,
}


@app.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What the audit log calls its user.")],
    scope: Scope = "read",
    source: OfSource = None,
    as_json: AsJson = False,
    expires_in: ExpiresIn = None,
) -> None:
    """Print a new token, which is shown only this once."""
    seconds = None if expires_in is None else parse_seconds(expires_in)
    with connect() as api:
        body = {"name": name, "scope": scope, "source": source, "expires_in_seconds": seconds}
        issued = parse(IssuedToken, api.post("/tokens", body))
    until = f", until {output.clock(issued.expires_at)}" if issued.expires_at else ""
    output.note(f"Token {issued.id} may {scope} {issued.source or 'every source'}{until}.")
    output.report(issued, as_json, issued.token)


@app.command("list")
def list_tokens(source: OfSource = None, as_json: AsJson = False) -> None:
    """List tokens, the revoked ones too."""
    with connect(source) as api:
        found = parse_each(Token, api.items("/tokens", source=source))
        output.print_list(found, as_json, _COLUMNS, "tokens")


@app.command()
def current(as_json: AsJson = False) -> None:
    """Show which API the commands reach, and with which token."""
    with connect() as api:
        token = parse(Token, api.get("/tokens/current"))
    output.print_item(token, as_json, {"API": lambda _: api.url, **_COLUMNS})


@app.command()
def revoke(
    token: Id,
    yes: Yes = False,
    as_json: AsJson = False,
    keep_descendants: Annotated[
        bool, typer.Option("--keep-descendants", help="Spare the tokens that were made with it.")
    ] = False,
) -> None:
    """Revoke a token, and the API and enrolment tokens that were made with it."""
    with connect() as api:
        in_use = parse(Token, api.get("/tokens/current"))
        family, made = {token}, list[Token | EnrolmentToken]()
        if not keep_descendants:
            for each in parse_each(Token, api.items("/tokens")):  # Parents come first.
                if each.parent_id in family:
                    family.add(each.id)
                    made.append(each)
            enrolment = parse_each(EnrolmentToken, api.items("/enrolment-tokens"))
            made += [each for each in enrolment if each.parent_id in family]
        what = f"token {token}{_with_descendants(made)}"
        own = ". These commands will lose their token" if in_use.id in family else ""
        confirm(f"revoke {what}{own}", yes)
        api.delete(f"/tokens/{token}", keep_descendants=keep_descendants)
    output.report({"revoked": token}, as_json, f"Revoked {what}.")


def _with_descendants(made: Sequence[Token | EnrolmentToken]) -> str:
    names = [
        f"{'token' if isinstance(each, Token) else 'enrolment token'} {each.id} ({each.name})"
        for each in made
        if not each.revoked_at
    ]
    return f", and those made with it: {', '.join(names)}" if names else ""


def audit(
    source: OfSource = None,
    action: Annotated[str | None, typer.Option(help="Only this one: lineage.reset.")] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Show who changed what, newest first."""
    with connect() as api:
        found = api.items("/audit", limit=page_size(limit), source=source, action=action)
        output.print_list(parse_each(AuditEntry, found), as_json, _ENTRY, "entries", limit)


enrolment_app = typer.Typer(help="Tokens with which units of one image get accounts of their own.")

_ENROLMENT_COLUMNS: Columns[EnrolmentToken] = {
    "Id": lambda token: token.id,
    "Name": lambda token: token.name,
    "Source": lambda token: token.source,
    "Used": lambda token: f"{token.uses:,} of {token.max_uses:,}",
    "Imported only": lambda token: token.imported_only,
    "Expires": lambda token: output.clock(token.expires_at),
    "Revoked": lambda token: ago(token.revoked_at),
    "Made by": lambda token: token.parent_id,
}


@enrolment_app.command("create")
def create_enrolment(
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


@enrolment_app.command("list")
def list_enrolment(source: OfSource = None, as_json: AsJson = False) -> None:
    """List enrolment tokens, with their uses."""
    with connect(source) as api:
        found = parse_each(EnrolmentToken, api.items("/enrolment-tokens", source=source))
        output.print_list(found, as_json, _ENROLMENT_COLUMNS, "enrolment tokens")


@enrolment_app.command("revoke")
def revoke_enrolment(token: Id, yes: Yes = False, as_json: AsJson = False) -> None:
    """Revoke an enrolment token. The devices that have enrolled keep their accounts."""
    with connect() as api:
        confirm(f"keep any more units from enrolling with token {token}", yes)
        api.delete(f"/enrolment-tokens/{token}")
    output.report({"revoked": token}, as_json, f"Revoked enrolment token {token}.")
