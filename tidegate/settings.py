"""Settings of the three roles, from `TIDEGATE_*` variables and an optional TOML file."""

import difflib
import os
import re
import ssl
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, FilePath, SecretStr, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from tidegate.toml_text import parse_toml
from tidegate.wire.hosts import is_loopback

__all__ = ["CONFIG_VARIABLE", "PREFIX", "Settings", "SettingsError", "load_settings"]

PREFIX = "TIDEGATE_"
CONFIG_VARIABLE = f"{PREFIX}CONFIG"
_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:(?P<port>[0-9]{1,5}))?")
_GRANT = re.compile(r"(monitor|read|operate|manage)(:[A-Za-z0-9_-]{1,63})?")


class SettingsError(Exception):
    """A setting is missing or wrong. The message names it and never repeats its value."""


class Settings(BaseSettings):
    """Every setting of the roles. An environment variable overrides the file."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, frozen=True, env_ignore_empty=True, allow_inf_nan=False
    )

    postgres_dsn: SecretStr = Field(description="libpq URL; put `sslmode` and the like in it")

    kafka_bootstrap: str = Field(description="Comma-separated `host:port` list")
    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="How to reach Kafka"
    )
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = Field(
        "PLAIN", description="SASL mechanism"
    )
    kafka_sasl_username: str | None = Field(None, description="SASL user, or OAuth client id")
    kafka_sasl_password: SecretStr | None = Field(
        None, description="SASL password, or OAuth client secret"
    )
    kafka_oauth_token_url: SecretStr | None = Field(
        None, description="Token endpoint for `OAUTHBEARER`"
    )
    kafka_oauth_scope: str | None = Field(None, description="Scope to ask that endpoint for")
    kafka_oauth_extensions: dict[str, str] | None = Field(
        None, description="SASL extensions to send with the token, as a TOML table or JSON object"
    )
    kafka_ca_file: FilePath | None = Field(None, description="PEM file of trusted authorities")
    kafka_cert_file: FilePath | None = Field(None, description="PEM client certificate")
    kafka_key_file: FilePath | None = Field(None, description="PEM key of that certificate")
    kafka_partitions: int = Field(
        8, ge=1, description="Partitions of new topics, and so the most workers that can be busy"
    )
    kafka_replication: int | None = Field(
        None, ge=1, description="Replication factor of new topics, if not the cluster's default"
    )
    kafka_manage_topics: bool = Field(
        True, description="Whether Tidegate creates its topics and raises their size limit"
    )
    kafka_topic_config: dict[str, dict[str, object]] | None = Field(
        None, description="Settings of new topics, by topic pattern, as a TOML table or JSON object"
    )
    max_payload_bytes: int = Field(
        10_000_000, ge=1024, description="Upper limit of any source's `in_flight_bytes`"
    )
    schema_registry_url: SecretStr | None = Field(
        None, description="An outside schema registry to use instead of the API's `/registry`"
    )

    mqtt_url: SecretStr = Field(description="`mqtt://` or `mqtts://`, with user and password")
    mqtt_ca_file: FilePath | None = Field(None, description="PEM file of trusted authorities")
    mqtt_cert_file: FilePath | None = Field(None, description="PEM client certificate")
    mqtt_key_file: FilePath | None = Field(None, description="PEM key of that certificate")
    broker_admin_url: SecretStr | None = Field(
        None,
        description="RabbitMQ's management URL, with user and password. "
        "Without it Tidegate manages no accounts and caps no queues",
    )
    broker_vhost: str = Field(
        "/", min_length=1, description="RabbitMQ's virtual host that MQTT connections arrive in"
    )
    broker_queue_type: Literal["classic", "quorum"] | None = Field(
        None, description="Type of new sources' queues, if not `quorum` from three nodes up"
    )

    api_host: str = Field("127.0.0.1", description="Address that the API listens on")
    api_port: int = Field(8080, ge=1, le=65535, description="Port of the API")
    api_cert_file: FilePath | None = Field(
        None, description="PEM certificate chain. With it the API speaks HTTPS"
    )
    api_key_file: FilePath | None = Field(None, description="PEM key of that certificate")
    api_monitor_port: int | None = Field(
        None, ge=1, le=65535, description="Port of the API's metrics and checks, with no token"
    )
    oidc_issuer: str | None = Field(None, description="OpenID provider for the console's sign-in")
    oidc_client_id: str | None = Field(None, description="The console's client id there")
    oidc_client_secret: SecretStr | None = Field(None, description="Its secret, if it has one")
    oidc_groups: dict[str, str | list[str]] | None = Field(
        None, description="Each group's `SCOPE` or `SCOPE:SOURCE`, as a TOML table or JSON object"
    )
    oidc_groups_claim: str = Field("groups", description="The claim with a person's groups")
    oidc_scopes: str = Field("openid profile email", description="What to ask the provider for")
    oidc_redirect_url: str | None = Field(
        None, description="The console's `/sign-in/callback` as browsers reach it, behind a proxy"
    )
    monitor_host: str = Field("127.0.0.1", description="Address for the monitor ports")
    monitor_port: int | None = Field(
        None, ge=1, le=65535, description="Port of a worker's or connector's metrics and checks"
    )
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = Field("INFO", description="Log level")

    sweep_seconds: float = Field(2, gt=0, description="Time between resume sweeps")
    ledger_retention_hours: float = Field(
        168, gt=0, description="How long the batches and deletes of unchained devices are known"
    )
    event_retention_hours: float = Field(72, gt=0, description="How long the API keeps events")
    control_retention_hours: float = Field(168, gt=0, description="How long closed controls stay")
    dead_letter_retention_hours: float = Field(336, gt=0, description="How long dead letters stay")
    dead_letter_bytes_per_source: int = Field(
        2**30, ge=0, description="Past this size the devices with the most lose their oldest"
    )
    outbox_bytes_per_topic: int = Field(
        2**28, gt=0, description="Past this size a topic that takes no events loses its oldest"
    )
    metrics_retention_hours: float = Field(168, gt=0, description="How long metrics history stays")
    audit_retention_hours: float = Field(9600, gt=0, description="How long the audit log goes back")

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @field_validator("log_level", "kafka_security_protocol", "kafka_sasl_mechanism", mode="before")
    @classmethod
    def _any_case(cls, word: object) -> object:
        return word.upper() if isinstance(word, str) else word

    @field_validator("kafka_bootstrap")
    @classmethod
    def _addresses(cls, text: str) -> str:
        addresses = [address.strip() for address in text.split(",")]
        for address in addresses:
            match = _ADDRESS.fullmatch(address)
            if not match or not 0 < int(match["port"] or 9092) < 2**16:
                raise ValueError("expected host:port, or several with commas between")
        return ",".join(addresses)

    @field_validator("kafka_ca_file", "mqtt_ca_file")
    @classmethod
    def _authorities(cls, file: Path | None) -> Path | None:
        try:
            if file:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
        except OSError as error:
            raise ValueError(f"cannot read PEM certificates from it: {error.strerror}") from None
        return file

    @field_validator("kafka_topic_config")
    @classmethod
    def _plain_values(
        cls, config: dict[str, dict[str, object]] | None
    ) -> dict[str, dict[str, object]] | None:
        for name, value in (pair for topic in (config or {}).values() for pair in topic.items()):
            if not isinstance(value, str | int | float):
                raise ValueError("expected text or a number. In TOML, quote a name with a dot")
            if name.endswith((".ms", ".bytes")) and not re.fullmatch("(-?[0-9]+)?", str(value)):
                raise ValueError(f"{name} takes a whole number, with no unit")
        return config

    @field_validator("kafka_oauth_extensions")
    @classmethod
    def _sasl_extensions(cls, extensions: dict[str, str] | None) -> dict[str, str] | None:
        for name, value in (extensions or {}).items():
            if not re.fullmatch("(?!auth$)[A-Za-z]+", name) or not re.fullmatch("[ -~]+", value):
                raise ValueError("a name has only letters and is not `auth`, and a value is ASCII")
        return extensions

    @field_validator("mqtt_url")
    @classmethod
    def _mqtt_url(cls, url: SecretStr) -> SecretStr:
        return _checked_url(url, "mqtt", "mqtts")

    @field_validator("broker_admin_url", "schema_registry_url", "kafka_oauth_token_url")
    @classmethod
    def _http_url(cls, url: SecretStr | None) -> SecretStr | None:
        return url and _checked_url(url, "http", "https")

    @field_validator("oidc_issuer", "oidc_redirect_url")
    @classmethod
    def _private_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(_checked_url(SecretStr(url), "https", "http").get_secret_value())
        if parts.scheme == "http" and not is_loopback(parts.hostname):
            raise ValueError("expected https://, except on loopback")
        return url

    @field_validator("oidc_groups")
    @classmethod
    def _known_grants(cls, groups: dict[str, str | list[str]] | None) -> object:
        for given in (groups or {}).values():
            if not all(map(_GRANT.fullmatch, [given] if isinstance(given, str) else given)):
                raise ValueError("expected SCOPE or SCOPE:SOURCE: monitor, read, operate or manage")
        return groups

    @model_validator(mode="after")
    def _oidc_is_whole(self) -> Self:
        needed = (self.oidc_issuer, self.oidc_client_id, self.oidc_groups)
        if (any(needed) or self.oidc_client_secret or self.oidc_redirect_url) and not all(needed):
            raise ValueError(
                "OpenID Connect needs TIDEGATE_OIDC_ISSUER, TIDEGATE_OIDC_CLIENT_ID and"
                " TIDEGATE_OIDC_GROUPS"
            )
        return self

    @model_validator(mode="after")
    def _sasl_has_credentials(self) -> Self:
        if self.kafka_security_protocol.startswith("SASL") and not (
            self.kafka_sasl_username and self.kafka_sasl_password
        ):
            raise ValueError(
                "SASL needs TIDEGATE_KAFKA_SASL_USERNAME and TIDEGATE_KAFKA_SASL_PASSWORD"
            )
        return self

    @model_validator(mode="after")
    def _oauth_is_whole(self) -> Self:
        oauth = self.kafka_sasl_mechanism == "OAUTHBEARER"
        if oauth and not (self.kafka_oauth_token_url and self.kafka_sasl_password):
            raise ValueError(
                "OAUTHBEARER needs TIDEGATE_KAFKA_OAUTH_TOKEN_URL and TIDEGATE_KAFKA_SASL_PASSWORD"
            )
        given = self.kafka_oauth_token_url or self.kafka_oauth_scope or self.kafka_oauth_extensions
        if given and not oauth:
            raise ValueError("OAuth settings need TIDEGATE_KAFKA_SASL_MECHANISM=OAUTHBEARER")
        return self

    @model_validator(mode="after")
    def _security_is_in_use(self) -> Self:
        """Refuse a certificate or a password that the chosen protocol would silently ignore."""
        protocol = self.kafka_security_protocol
        if (self.kafka_ca_file or self.kafka_cert_file) and not protocol.endswith("SSL"):
            raise ValueError("TLS files need TIDEGATE_KAFKA_SECURITY_PROTOCOL=SSL or SASL_SSL")
        if self.kafka_sasl_password and not protocol.startswith("SASL"):
            raise ValueError(
                "a SASL password needs TIDEGATE_KAFKA_SECURITY_PROTOCOL=SASL_SSL or SASL_PLAINTEXT"
            )
        if self.mqtt_cert_file and urlsplit(self.mqtt_url.get_secret_value()).scheme != "mqtts":
            raise ValueError("TIDEGATE_MQTT_CERT_FILE needs mqtts:// in TIDEGATE_MQTT_URL")
        _check_key_pair("KAFKA", self.kafka_cert_file, self.kafka_key_file)
        _check_key_pair("API", self.api_cert_file, self.api_key_file)
        _check_key_pair("MQTT", self.mqtt_cert_file, self.mqtt_key_file)
        return self


def _check_key_pair(server: str, certificate: Path | None, key: Path | None) -> None:
    names = f"{PREFIX}{server}_CERT_FILE and {PREFIX}{server}_KEY_FILE"
    if bool(certificate) != bool(key):
        raise ValueError(f"{names} go together")
    try:
        if certificate:
            # With no password at all, OpenSSL would ask for one on the terminal.
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(certificate, key, password="")
    except OSError:
        raise ValueError(f"{names} are not a PEM certificate and its unencrypted key") from None


def _checked_url(url: SecretStr, *schemes: str) -> SecretStr:
    try:
        parts = urlsplit(url.get_secret_value())
        valid = parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError(f"expected {' or '.join(f'{s}://host:port' for s in schemes)}")
    return url


def load_settings(config: Path | None = None) -> Settings:
    """Read the settings from the environment and from a TOML file, or raise `SettingsError`.

    The file is `config`, or else the one that `TIDEGATE_CONFIG` names.
    """
    path, fields = config or os.environ.get(CONFIG_VARIABLE), Settings.model_fields.keys()
    try:
        values = parse_toml(Path(path).read_text(encoding="utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read the settings file {path}: {error}") from None
    problems = [_unknown(f"{key!r} in {path}", _meant(key)) for key in values.keys() - fields]
    # Other programs' variables may share the prefix, so only a near miss counts as a mistake.
    problems += [
        _unknown(variable, [PREFIX + near.upper() for near in _meant(name)])
        for variable in os.environ
        if variable.startswith(PREFIX)
        and (name := variable.removeprefix(PREFIX).lower()) not in fields
        and _meant(name)
    ]
    try:
        settings = Settings(**{key: value for key, value in values.items() if key in fields})
    except ValidationError as error:
        problems += map(_describe, error.errors())
    if problems:
        raise SettingsError("; ".join(problems))
    return settings


def _meant(name: str) -> list[str]:
    return difflib.get_close_matches(name.lower(), Settings.model_fields, n=1, cutoff=0.85)


def _unknown(where: str, meant: list[str]) -> str:
    hint = "".join(f": did you mean {near}?" for near in meant)
    return f"{where} is not a setting{hint}"


def _describe(problem: ErrorDetails) -> str:
    message = "not set" if problem["type"] == "missing" else problem["msg"]
    message = message.removeprefix("Value error, ")
    return f"{PREFIX}{str(problem['loc'][0]).upper()}: {message}" if problem["loc"] else message
