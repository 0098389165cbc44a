"""The changes that bring a deployment in line with a configuration file."""

from dataclasses import field
from typing import Literal

from tidegate.answers import Model


class ConfigChange(Model):
    action: Literal["create", "change", "approve", "amend", "delete"]
    source: str
    summary: str
    details: list[str] = field(default_factory=list)
    destructive: bool = False
    """Whether it deletes data, now or later, stops mirroring some, or lifts an exclusion."""


class ConfigChanges(Model):
    changes: list[ConfigChange]
    kept: list[str]
    """What the deployment has and the document lacks."""
