"""Settings of the three roles, from `TIDEGATE_*` variables and an optional TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, FilePath, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

CONFIG_VARIABLE = "TIDEGATE_CONFIG"


class SettingsError(Exception):
    """A setting is missing or wrong. The message names it and never repeats its value."""


class Settings(BaseSettings):
    """Every setting. A variable outranks the file."""

    model_config = SettingsConfigDict(env_prefix="TIDEGATE_", frozen=True, env_ignore_empty=True)

    postgres_dsn: SecretStr = Field(description="libpq URL; put `sslmode` and the like in it")

    kafka_bootstrap: str = Field(description="Comma-separated `host:port` list")
    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="How to reach Kafka"
    )
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        "PLAIN", description="SASL mechanism"
    )
    kafka_sasl_username: str | None = Field(None, description="SASL user")
    kafka_sasl_password: SecretStr | None = Field(None, description="SASL password")
    kafka_ca_file: FilePath | None = Field(None, description="PEM file of trusted authorities")
    kafka_cert_file: FilePath | None = Field(None, description="PEM client certificate")
    kafka_key_file: FilePath | None = Field(None, description="PEM key of that certificate")
    kafka_partitions: int = Field(
        8, ge=1, description="Partitions of new topics, and so the most workers that can be busy"
    )
    kafka_replication: int = Field(1, ge=1, description="Replication factor of new topics")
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

    api_host: str = Field("127.0.0.1", description="Address that the API listens on")
    api_port: int = Field(8080, ge=1, le=65535, description="Port of the API")
    monitor_host: str = Field("127.0.0.1", description="Address for `monitor_port`")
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
        2**30, ge=0, description="Past this size a source's oldest dead letters go early"
    )
    metrics_retention_hours: float = Field(168, gt=0, description="How long metrics history stays")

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

    @field_validator("mqtt_url")
    @classmethod
    def _mqtt_url(cls, url: SecretStr) -> SecretStr:
        return _checked_url(url, "mqtt", "mqtts")

    @field_validator("broker_admin_url", "schema_registry_url")
    @classmethod
    def _http_url(cls, url: SecretStr | None) -> SecretStr | None:
        return url and _checked_url(url, "http", "https")

    @model_validator(mode="after")
    def _sasl_has_credentials(self) -> Self:
        if self.kafka_security_protocol.startswith("SASL") and not (
            self.kafka_sasl_username and self.kafka_sasl_password
        ):
            raise ValueError(
                "SASL needs TIDEGATE_KAFKA_SASL_USERNAME and TIDEGATE_KAFKA_SASL_PASSWORD"
            )
        return self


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
    """Read the environment over `config`, or over the file that `TIDEGATE_CONFIG` names."""
    path = config or os.environ.get(CONFIG_VARIABLE)
    try:
        values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read the settings file {path}: {error}") from None
    try:
        return Settings(**values)
    except ValidationError as error:
        problems = [
            f"TIDEGATE_{str(problem['loc'][0]).upper()}: {problem['msg']}"
            if problem["loc"]
            else problem["msg"]
            for problem in error.errors()
        ]
        raise SettingsError("; ".join(problems)) from None
