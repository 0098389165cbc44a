"""What a screen says of a token's rights, and which of a lineage's actions those leave."""

from collections.abc import Iterable

from tidegate.access.models import Grant, Scope, Token
from tidegate.access.rules import allows
from tidegate.diagnosis.models import Finding
from tidegate.lineages.models import Action, LineageView
from tidegate.ui import wording

NO_ROWS = "The scope monitor sees no rows."

_VERBS = {"monitor": "Monitors", "read": "Reads", "operate": "Operates", "manage": "Manages"}
_OPERATIONS = ("pause", "resume", "reset-materialization", "snapshot", "verify")


def describe(rights: Token | Grant) -> str:
    return f"{_VERBS[rights.scope]} {rights.source or 'all sources'}"


def needed_for(action: Action) -> Scope:
    return "operate" if action in _OPERATIONS else "manage"


def lineage_offers(
    lineage: LineageView, findings: Iterable[Finding], scope: Scope
) -> wording.Offers:
    """The actions that would not be refused."""
    if not allows(scope, "operate"):
        return wording.Offers([], "This token can only read. Pausing takes the scope `operate`.")
    offers = wording.possible_actions(lineage, findings)
    return offers._replace(actions=[a for a in offers.actions if allows(scope, needed_for(a))])
