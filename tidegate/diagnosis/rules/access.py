"""Units that are kept out, and passwords that wait to change."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from tidegate.diagnosis.models import Cause, Finding
from tidegate.diagnosis.rules.facts import Facts, tidegate
from tidegate.enrolment.rules import RefusedUnit
from tidegate.rotation.rules import why_unable
from tidegate.terminal import counted, duration, some_of

_KEEPS_ASKING = "Remove that cause. The unit keeps asking, and captures its changes meanwhile."


def refusal_finding(facts: Facts, refused: RefusedUnit) -> Finding:
    """Say what keeps out a unit under the device's name."""
    name = f"{facts.source}/{facts.device}"
    if refused.kind == "enrolment":
        details = [f"It last asked {facts.ago(refused.last_at)}, and was told: {refused.reason}."]
        summary = "A unit cannot enrol under this name"
        return Finding(
            Cause.ENROLMENT_REFUSED, summary, refused.first_at, details, {}, _KEEPS_ASKING
        )
    if refused.kind == "issued":
        detail, command = "An operator ended its password, and it has not used the new one.", None
        advice = (
            "Put the new password on it."
            " A unit that enrols needs `devices replace`, and its credentials file deleted."
        )
    else:
        detail = (
            f"Its agent said {facts.ago(refused.last_at)} that the broker refuses its password."
        )
        advice = "Delete its credentials file, restart its agent, and let it enrol again:"
        command = tidegate("devices replace", name)
    summary = "The device is locked out"
    return Finding(Cause.LOCKED_OUT, summary, refused.first_at, [detail], {}, advice, command)


def rotation_findings(facts: Facts) -> Iterator[Finding]:
    """Yield a rotation that is pending, or what keeps the device's password from changing."""
    if (password := facts.password) is None:
        return
    name = f"{facts.source}/{facts.device}"
    if password.requested_at:
        wanted = f"A new one was requested by {password.requested_by}. The old one still works."
    else:
        age, days = duration(facts.age(password.set_at)), facts.policy.rotate_after_days
        wanted = f"It is {age} old, and the policy has rotate_after_days = {days}."
    if password.obstacle is None:
        if password.requested_at:
            details = [wanted, "The device changes it when it is next connected."]
            summary = "A new password is pending"
            yield Finding(
                Cause.ROTATION_PENDING, summary, password.requested_at, details, problem=False
            )
        return
    if password.obstacle == "unable":
        obstacle = why_unable(is_enrolled=facts.is_enrolled, has_account=True)
        advice = "Or end the password now, and put the new one on the device:"
        command = tidegate("devices rotate", name, now=True)
    else:
        obstacle = password.error or "it is heard, and does not answer the request"
        advice, command = "It is asked again. Its log may say more:", tidegate("devices logs", name)
    yield Finding(
        Cause.CANNOT_ROTATE,
        "The device does not change its password",
        password.requested_at,
        [wanted, f"The cause: {obstacle}."],
        advice=advice,
        command=command,
    )


def nameless_findings(source: str, refused: Sequence[RefusedUnit]) -> Iterator[Finding]:
    """Yield the units that are refused under names which no device has."""
    if not refused:
        return
    by_reason: dict[str, list[str]] = {}
    for each in refused:
        reason = (each.reason or "").replace(f", and {each.name} is not one", "")
        by_reason.setdefault(reason, []).append(each.name)
    yield Finding(
        Cause.ENROLMENT_REFUSED,
        f"{counted(len(refused), 'new unit')} cannot enrol",
        min(each.first_at for each in refused),
        [f"{some_of(names)}: {reason}." for reason, names in by_reason.items()],
        {"units": len(refused)},
        _KEEPS_ASKING,
        tidegate("enrolment-tokens list", source=source),
    )


def pending_findings(
    source: str, selector: list[str], count: int, since: datetime | None
) -> Iterator[Finding]:
    """Yield how many of a source's devices, of those with these labels, have yet to rotate."""
    if count:
        yield Finding(
            Cause.ROTATION_PENDING,
            f"A new password is pending on {counted(count, 'device')}",
            since,
            figures={"devices": count},
            command=tidegate("devices list", source, cause=Cause.ROTATION_PENDING, label=selector),
            problem=False,
        )
