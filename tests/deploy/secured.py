"""Servers set up as a careful owner would: TLS on all three, and SASL and two brokers for Kafka."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import trustme
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from rich.console import Console

from tidegate.local import kafka
from tidegate.local.control import LocalStack
from tidegate.local.folder import claim, part_log
from tidegate.local.ports import HOST
from tidegate.local.stack import endpoints_of, fetch_servers

KAFKA_USER, KAFKA_PASSWORD = "tidegate", "kafka-password"
PORTS = ("kafka-tls", "kafka-2", "kafka-2-tls", "mqtts", "broker-https")

KAFKA = """\
listeners=${{listeners}},SECURED://127.0.0.1:{kafka-tls}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURED:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location={tls}/server.pem
ssl.truststore.type=PEM
ssl.truststore.location={tls}/ca.pem
listener.name.secured.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512
listener.name.secured.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
listener.name.secured.scram-sha-512.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
default.replication.factor=2
"""
SECOND_KAFKA = """\
process.roles=broker
node.id=2
listeners=PLAINTEXT://127.0.0.1:{kafka-2},SECURED://127.0.0.1:{kafka-2-tls}
"""
RABBITMQ = """\
mqtt.listeners.ssl.default = 127.0.0.1:{mqtts}
ssl_options.cacertfile = {tls}/ca.pem
ssl_options.certfile = {tls}/server.crt
ssl_options.keyfile = {tls}/server.key
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
management.ssl.ip = 127.0.0.1
management.ssl.port = {broker-https}
management.ssl.certfile = {tls}/server.crt
management.ssl.keyfile = {tls}/server.key
"""


class SecuredServers(LocalStack):
    """Configured, with its addresses known, before it is started."""

    def __init__(self, data_dir):
        super().__init__(data_dir, servers_only=True)
        self.tls = data_dir / "tls"
        with claim(data_dir) as folder:
            self.plain = endpoints_of(folder, [])
            for name in PORTS:
                folder.port(name)
            self.ports = folder.kept.ports
        _issue_certificates(self.tls)
        values = self.ports | {"tls": self.tls, "user": KAFKA_USER, "password": KAFKA_PASSWORD}
        (data_dir / "extra/postgres").mkdir(parents=True)
        for name, text in {
            "kafka.properties": KAFKA.format_map(values),
            "rabbitmq.conf": RABBITMQ.format_map(values),
            "postgresql.conf": "ssl = on\n",
            "postgres/pg_hba.conf": "hostssl all all 127.0.0.1/32 scram-sha-256\n",
            "postgres/server.crt": (self.tls / "server.crt").read_text(),
            "postgres/server.key": (self.tls / "server.key").read_text(),
        }.items():
            (data_dir / "extra" / name).write_text(text)

    def role_settings(self):
        """They name no port that takes plain text."""
        ports, ca = self.ports, self.tls / "ca.pem"
        login = self.plain.mqtt_url.removeprefix("mqtt://").partition("@")[0]
        settings = {
            "POSTGRES_DSN": f"{self.plain.postgres_dsn}?sslmode=verify-full&sslrootcert={ca}",
            "KAFKA_BOOTSTRAP": f"127.0.0.1:{ports['kafka-tls']}",
            "KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
            "KAFKA_SASL_MECHANISM": "SCRAM-SHA-512",
            "KAFKA_SASL_USERNAME": KAFKA_USER,
            "KAFKA_SASL_PASSWORD": KAFKA_PASSWORD,
            "MQTT_URL": f"mqtts://{login}@127.0.0.1:{ports['mqtts']}",
            "BROKER_ADMIN_URL": f"https://{login}@127.0.0.1:{ports['broker-https']}",
        }
        for server in ("KAFKA", "MQTT"):
            settings[f"{server}_CA_FILE"] = ca
            settings[f"{server}_CERT_FILE"] = self.tls / "client.crt"
            settings[f"{server}_KEY_FILE"] = self.tls / "client.key"
        return {f"TIDEGATE_{name}": str(value) for name, value in settings.items()}

    def kafka_admin(self):
        return AdminClient({"bootstrap.servers": self.plain.kafka_bootstrap, "log_level": 0})

    def add_scram_user(self):
        admin, scram = self.kafka_admin(), ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        user = UserScramCredentialUpsertion(KAFKA_USER, scram, KAFKA_PASSWORD.encode())
        admin.alter_user_scram_credentials([user])[KAFKA_USER].result()

    @contextmanager
    def second_kafka(self):
        home, log = self.data_dir / "kafka-2", part_log(self.data_dir, "kafka-2")
        (home / "tmp").mkdir(parents=True)
        first = (self.data_dir / "kafka/server.properties").read_text()
        (home / "server.properties").write_text(first + SECOND_KAFKA.format_map(self.ports))
        programs, admin = fetch_servers(Console()), self.kafka_admin()
        cluster_id = admin.list_topics(timeout=60).cluster_id
        command = kafka.node(home, cluster_id, programs.java, programs.jars, log)
        with log.path.open("ab") as output, command.spawn(output) as process:
            try:
                yield
            finally:
                process.kill()


def _issue_certificates(folder):
    folder.mkdir()
    authority, other = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    other.cert_pem.write_to_path(folder / "other-ca.pem")
    for name, issuer in {"server": authority, "client": authority, "stranger": other}.items():
        certificate, key = _issue(issuer)
        for suffix, content in {"crt": certificate, "key": key, "pem": key + certificate}.items():
            (folder / f"{name}.{suffix}").write_bytes(content)


def _issue(authority):
    """Not trustme's own: RabbitMQ refuses their critical key usage, and Kafka their key format."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    issuer = x509.load_pem_x509_certificate(authority.cert_pem.bytes())
    signer = serialization.load_pem_private_key(authority.private_key_pem.bytes(), None)
    certificate = (
        x509.CertificateBuilder()
        .issuer_name(issuer.subject)
        .subject_name(x509.Name.from_rfc4514_string("CN=tidegate"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
        .sign(signer, hashes.SHA256())
    )
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return certificate.public_bytes(pem), key.private_bytes(
        pem, pkcs8, serialization.NoEncryption()
    )
