"""The changes that bring a deployment in line with a configuration file."""

from tidegate.api.models import Model


class ConfigChange(Model):
    action: str
    source: str
    summary: str
    details: list[str]
    destructive: bool


class ConfigChanges(Model):
    changes: list[ConfigChange]
    kept: list[str]
