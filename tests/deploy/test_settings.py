"""Settings: how they are read, how a wrong one is reported, and their page in the docs.

`python -m tests.deploy.test_settings` writes that page's table again.
"""

import os
import re
import subprocess
import typing
from pathlib import Path

import pytest
import trustme

from tidegate.local.process import TIDEGATE
from tidegate.settings import PREFIX, Settings, SettingsError, load_settings

PAGE = Path(__file__).parents[2] / "docs/reference/configuration.md"
TABLE = re.compile(r"\| Setting \|.*\n(\|.*\n)*")
SECRET = "s3cret"
REQUIRED = {
    "POSTGRES_DSN": f"postgresql://user:{SECRET}@127.0.0.1:1/tidegate",
    "KAFKA_BOOTSTRAP": "127.0.0.1:1",
    "MQTT_URL": f"mqtt://user:{SECRET}@127.0.0.1:1",
}


def settings_table():
    lines = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for name, field in Settings.model_fields.items():
        default = "" if field.default is None else f"`{field.default}`"
        meaning = field.description
        if typing.get_origin(field.annotation) is typing.Literal:
            meaning += ": " + ", ".join(f"`{word}`" for word in typing.get_args(field.annotation))
        lines.append(f"| `{name}` | {'required' if field.is_required() else default} | {meaning} |")
    return "\n".join(lines) + "\n"


@pytest.fixture(autouse=True)
def setenv(monkeypatch, tmp_path):
    for variable in [name for name in os.environ if name.startswith(PREFIX)]:
        monkeypatch.delenv(variable)
    monkeypatch.chdir(tmp_path)
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.private_key_pem.write_to_path("ca.key")
    trustme.CA().private_key_pem.write_to_path("other.key")

    def setenv(**values):
        for name, value in values.items():
            monkeypatch.setenv(PREFIX + name, value)

    setenv(**REQUIRED)
    return setenv


def test_the_docs_describe_every_setting():
    assert all(field.description for field in Settings.model_fields.values())
    assert TABLE.search(PAGE.read_text())[0] == settings_table(), __doc__


def test_the_example_in_the_docs_is_valid(setenv):
    setenv(**dict.fromkeys(REQUIRED, ""))
    example = re.search(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    Path("example.toml").write_text(example.replace("/etc/tidegate/", ""))
    setenv(KAFKA_SASL_PASSWORD=SECRET)
    assert load_settings(Path("example.toml")).kafka_replication == 3


def test_a_variable_outranks_the_file_unless_it_is_empty(setenv):
    Path("a.toml").write_bytes(b"\xef\xbb\xbfapi_port = 1\r\nkafka_partitions = 2\r\n")
    setenv(CONFIG="a.toml", API_PORT="3", KAFKA_PARTITIONS="")
    settings = load_settings()
    assert (settings.api_port, settings.kafka_partitions) == (3, 2)


def test_loose_spelling_and_other_programs_variables_are_fine(setenv):
    setenv(LOG_LEVEL="debug", KAFKA_BOOTSTRAP="a:1, [::1]:2")
    for name in ("API_URL", "API_TOKEN", "AMQP_URL", "POSTGRES_ADMIN_DSN", "API_SERVICE_PORT"):
        setenv(**{name: "x"})
    settings = load_settings()
    assert (settings.log_level, settings.kafka_bootstrap) == ("DEBUG", "a:1,[::1]:2")
    assert SECRET not in repr(settings)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"POSTGRES_DSN": ""}, "TIDEGATE_POSTGRES_DSN: not set"),
        ({"MQTT_URL": f"http://user:{SECRET}@host"}, "TIDEGATE_MQTT_URL: expected mqtt://"),
        ({"MQTT_URL": f"mqtt://user:{SECRET}/@host"}, "TIDEGATE_MQTT_URL: expected mqtt://"),
        ({"BROKER_ADMIN_URL": "host:15672"}, "TIDEGATE_BROKER_ADMIN_URL: expected http://"),
        ({"KAFKA_BOOTSTRAP": "kafka://host:9092"}, "TIDEGATE_KAFKA_BOOTSTRAP: expected host:port"),
        ({"KAFKA_BOOTSTRAP": "host:99999"}, "TIDEGATE_KAFKA_BOOTSTRAP: expected host:port"),
        ({"KAFKA_PARTITIONS": "0"}, "TIDEGATE_KAFKA_PARTITIONS: .* greater than or equal to 1"),
        ({"KAFKA_PARTITONS": "3"}, "PARTITONS is not a setting: did you mean .*KAFKA_PARTITIONS"),
        ({"SWEEP_SECONDS": "inf"}, "TIDEGATE_SWEEP_SECONDS: .* finite"),
        ({"KAFKA_SECURITY_PROTOCOL": "TLS"}, "TIDEGATE_KAFKA_SECURITY_PROTOCOL: .*'SASL_SSL'"),
        ({"KAFKA_SECURITY_PROTOCOL": "SASL_SSL"}, "needs TIDEGATE_KAFKA_SASL_USERNAME"),
        ({"KAFKA_SASL_PASSWORD": SECRET}, "needs? TIDEGATE_KAFKA_SECURITY_PROTOCOL"),
        ({"KAFKA_SASL_MECHANISM": "oauthbearer"}, "needs TIDEGATE_KAFKA_OAUTH_TOKEN_URL"),
        ({"KAFKA_OAUTH_TOKEN_URL": f"https://host/{SECRET}"}, "need TIDEGATE_KAFKA_SASL_MECHANISM"),
        ({"KAFKA_OAUTH_EXTENSIONS": '{"a b": "c"}'}, "OAUTH_EXTENSIONS: a name has only letters"),
        ({"KAFKA_TOPIC_CONFIG": "segment.ms=1"}, "TIDEGATE_KAFKA_TOPIC_CONFIG: .* dictionary"),
        ({"KAFKA_TOPIC_CONFIG": '{"*": {"segment": {"ms": 1}}}'}, "quote a name with a dot"),
        ({"KAFKA_TOPIC_CONFIG": '{"*": {"retention.ms": "1d"}}'}, "retention.ms takes a whole"),
        ({"KAFKA_CA_FILE": "ca.pem"}, "needs? TIDEGATE_KAFKA_SECURITY_PROTOCOL"),
        ({"KAFKA_CA_FILE": "absent.pem"}, "TIDEGATE_KAFKA_CA_FILE: .* not point to a file"),
        ({"MQTT_CA_FILE": "ca.key"}, "TIDEGATE_MQTT_CA_FILE: cannot read PEM certificates"),
        ({"MQTT_CERT_FILE": "ca.pem"}, "needs mqtts://"),
        ({"MQTT_KEY_FILE": "ca.key"}, "TIDEGATE_MQTT_KEY_FILE go together"),
        (
            {"MQTT_URL": "mqtts://host", "MQTT_CERT_FILE": "ca.pem", "MQTT_KEY_FILE": "other.key"},
            "TIDEGATE_MQTT_KEY_FILE are not a PEM certificate and its",
        ),
        ({"API_PORT": "x", "LOG_LEVEL": "loud"}, "TIDEGATE_API_PORT: .*; TIDEGATE_LOG_LEVEL: "),
        ({"OIDC_ISSUER": "https://localhost"}, "needs TIDEGATE_OIDC_ISSUER, TIDEGATE_OIDC_CLIENT"),
        ({"OIDC_ISSUER": "http://host"}, "TIDEGATE_OIDC_ISSUER: expected https://, except"),
        ({"OIDC_GROUPS": '{"a": ["read", "admin:shop"]}'}, "OIDC_GROUPS: expected SCOPE or"),
        ({"CONFIG": "absent.toml"}, "cannot read the settings file absent.toml"),
    ],
)
def test_a_wrong_setting_is_named_without_its_value(setenv, values, message):
    setenv(**values)
    with pytest.raises(SettingsError, match=message) as raised:
        load_settings()
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("api_prot = 1", "'api_prot' in a.toml is not a setting: did you mean api_port"),
        ("[kafka]\npartitions = 1", "'kafka' in a.toml is not a setting"),
        ("_env_file = 'x'", "'_env_file' in a.toml is not a setting"),
        ("api_port = ", "cannot read the settings file a.toml"),
    ],
)
def test_a_wrong_file_is_named(text, message):
    Path("a.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        load_settings(Path("a.toml"))


@pytest.mark.parametrize(
    ("command", "name", "value"),
    [
        ("run worker", "KAFKA_PARTITIONS", "many"),
        ("migrate", "POSTGRES_DSN", f"postgres:/user:{SECRET}@host"),
    ],
)
def test_a_role_stops_at_a_wrong_setting_with_one_line(setenv, command, name, value):
    setenv(**{name: value})
    result = subprocess.run([*TIDEGATE, *command.split()], capture_output=True, text=True)
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert f": {PREFIX}{name}: " in line
    assert SECRET not in line


if __name__ == "__main__":
    PAGE.write_text(TABLE.sub(lambda _: settings_table(), PAGE.read_text()))
