"""Causes that keep a publication's changes from devices."""

from collections.abc import Iterator
from dataclasses import replace

from tidegate.diagnosis.models import Cause, Finding
from tidegate.diagnosis.rules.facts import Facts, PublicationFacts, tidegate
from tidegate.publications.models import Delivery
from tidegate.publications.settings_text import describe_settings
from tidegate.sources.agent_exclusions import excluded_by
from tidegate.terminal import counted, some_of
from tidegate.wire.settings import LEFT_OUT, SETTINGS


def publication_findings(facts: Facts) -> Iterator[Finding]:
    """Yield what holds each publication back, and then where the device stands, if one is named."""
    for publication in facts.publications:
        yield from _source_findings(f"{facts.source}/{publication.name}", publication)
    for delivery in facts.deliveries:
        if delivery.publication == SETTINGS:
            yield _settings_finding(facts, delivery)
        elif delivery.publication != LEFT_OUT or (
            delivery.can_receive and delivery.state != "applied"
        ):
            yield _delivery_finding(delivery)


def _source_findings(name: str, publication: PublicationFacts) -> Iterator[Finding]:
    what = f"The publication {publication.name}"
    if publication.error:
        advice = "Devices keep its last release. It goes on by itself once that is fixed."
        details, since = [publication.error], publication.checked_at
        yield Finding(
            Cause.PUBLICATION_FAILING, f"{what} cannot be read", since, details, {}, advice
        )
    if publication.waiting == "removal":
        yield Finding(
            Cause.RELEASE_HELD,
            f"{what} waits for a person: its next release would remove most of a table's rows",
            advice="Put the rows back, or if that is meant:",
            command=tidegate("publications release", name),
        )
    elif publication.waiting == "canary":
        yield Finding(
            Cause.RELEASE_HELD,
            f"{what} has changes that wait for its canary to be promoted or rolled back",
            command=tidegate("publications status", name),
            problem=False,
        )
    if publication.halted:
        yield Finding(
            Cause.RELEASE_HALTED,
            f"{what} is halted: too many devices cannot write release {publication.halted}",
            figures={"release": publication.halted},
            advice="Fix the rows or the devices, or roll it back. To see their errors:",
            command=tidegate("publications status", name),
        )


def _settings_finding(facts: Facts, delivery: Delivery) -> Finding:
    finding = _delivery_finding(delivery)
    if finding.cause is Cause.CANNOT_RECEIVE and (agent := facts.policy.agent):
        layers = agent.layers_for(facts.device, facts.labels)
        if excluded := [name for layer in layers for name in excluded_by(layer)]:
            return Finding(
                Cause.RELEASE_FAILED,
                f"Its agent takes no settings, so it does not keep back {some_of(excluded)}",
                details=finding.details,
                advice="Upgrade it. Or exclude that in its own file, and in the cloud by label.",
            )
    if delivery.settings is not None:
        in_force = "; ".join(describe_settings(delivery.settings)) or "the defaults"
        finding = replace(finding, details=[*finding.details, f"In force: {in_force}"[:1000]])
    if finding.cause is Cause.RELEASE_FAILED:
        summary = f"It has not taken release {delivery.wanted_release} of its settings"
        return replace(finding, summary=summary, advice="It goes on with those that last worked.")
    return finding


def _delivery_finding(delivery: Delivery) -> Finding:
    name, wanted, applied = delivery.publication, delivery.wanted_release, delivery.applied_release
    figures = {"wanted_release": wanted or 0, "applied_release": applied or 0}
    details = [delivery.error] if delivery.error else []
    if delivery.drifts:
        details.append(f"Its agent has repaired local edits {counted(delivery.drifts, 'time')}.")
    cause, advice, is_problem = Cause.RELEASE_PENDING, None, False
    if delivery.state == "failed" and not delivery.can_receive:
        cause, summary = Cause.CANNOT_RECEIVE, f"It is not sent the publication {name}"
    elif delivery.state == "failed":
        cause, summary = Cause.RELEASE_FAILED, f"It cannot write release {wanted} of {name}"
        advice, is_problem = "Its tables are as they were. The agent keeps trying.", True
    elif delivery.state == "drifted":
        cause, summary = Cause.RELEASE_DRIFTED, f"The tables of {name} were edited on the device"
        advice, is_problem = "The agent puts them back once no transaction is open.", True
    elif delivery.state == "applied":
        cause, summary = Cause.RELEASE_APPLIED, f"It has release {applied} of {name}"
    elif wanted is None:
        summary = f"The publication {name} has no release for it yet"
    else:
        summary = f"Release {wanted} of {name} is {delivery.state}"
    return Finding(cause, summary, None, details, figures, advice, problem=is_problem)
