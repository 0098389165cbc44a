"""A Kafka as other people run it: with OAuth, ACLs, and topics that are created on demand."""

import base64
import json
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)
from msgspec.structs import replace

from tests.deploy.roles import Process, program
from tidegate.local.control import LocalStack
from tidegate.local.folder import claim
from tidegate.local.ports import HOST, free_port
from tidegate.local.readiness import is_ready
from tidegate.local.stack import endpoints_of
from tidegate.local.waiting import wait_until
from tidegate.topics import kafka
from tidegate.topics.cluster import describe_cluster

CLIENT_SECRET = "client-s3cret"
# The broker closes a connection whose token has expired, so the tests live through several.
TOKEN_SECONDS = 20

KAFKA = """\
listeners=${{listeners}},OAUTH://127.0.0.1:{port}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,OAUTH:SASL_PLAINTEXT
sasl.enabled.mechanisms=OAUTHBEARER
listener.name.oauth.oauthbearer.sasl.jaas.config=\
org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";
connections.max.reauth.ms=3600000
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:tidegate
auto.create.topics.enable=true
"""


class TokenEndpoint(ThreadingHTTPServer):
    """Grants unsigned tokens, for the scope that is asked for, to whoever has the secret."""

    def __init__(self):
        super().__init__((HOST, 0), _Grant)
        self.url, self.granted, self.broken = f"http://{HOST}:{self.server_port}/token", [], False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Grant(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        client, secret = base64.b64decode(self.headers["Authorization"][6:]).decode().split(":")
        if self.server.broken:
            return self.send_error(503)
        if (secret, form["grant_type"]) != (CLIENT_SECRET, ["client_credentials"]):
            return self.send_error(401)
        now = time.time()
        claims = {"sub": client, "iat": now, "exp": now + TOKEN_SECONDS, "scope": form["scope"]}
        parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
        token = "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)
        self.server.granted.append(now)
        self.send_response(200)
        self.end_headers()
        answer = {"access_token": token, "expires_in": str(TOKEN_SECONDS)}
        return self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


class KafkaRig(LocalStack):
    """Three servers with no roles. The user `tidegate` may do anything, and others nothing."""

    def __init__(self, data_dir, tokens):
        super().__init__(data_dir, servers_only=True)
        self.tokens, self.roles, self._urls = tokens, ExitStack(), {}
        with claim(data_dir) as folder:
            self.plain, self._port = endpoints_of(folder, []), folder.port("kafka-oauth")
            extra = folder.subfolder("extra") / "kafka.properties"
        extra.write_text(KAFKA.format(port=self._port))
        self.admin = AdminClient({"bootstrap.servers": self.plain.kafka_bootstrap, "log_level": 0})

    def variables(self, **changes):
        own = {
            "KAFKA_BOOTSTRAP": f"{HOST}:{self._port}",
            "KAFKA_SECURITY_PROTOCOL": "SASL_PLAINTEXT",
            "KAFKA_SASL_MECHANISM": "OAUTHBEARER",
            "KAFKA_SASL_USERNAME": "tidegate",
            "KAFKA_SASL_PASSWORD": CLIENT_SECRET,
            "KAFKA_OAUTH_TOKEN_URL": self.tokens.url,
            "KAFKA_OAUTH_SCOPE": "kafka",
            "KAFKA_OAUTH_EXTENSIONS": '{"logicalCluster": "one"}',
            "KAFKA_PARTITIONS": 2,
            "SWEEP_SECONDS": 0.5,
        }
        own = {f"TIDEGATE_{name}": str(value) for name, value in (own | changes).items()}
        return self.plain.server_environment() | own

    def run(self, name, command, **changes):
        """Start a command. It is stopped when `roles` is closed."""
        port = free_port()
        self._urls[name] = f"http://{HOST}:{port}"
        variables = self.variables(API_PORT=port, MONITOR_PORT=port, **changes)
        command = program(["tidegate", *command.split()], variables)
        return self.roles.enter_context(Process(self.data_dir, name, command))

    @property
    def addresses(self):
        return replace(self.plain, api_url=self._urls.get("api", ""), monitor_urls=self._urls)

    def wait_for_roles(self, *roles):
        for role in roles:
            role.wait_to("become ready", lambda role=role: is_ready(role.name, self.addresses))

    def topics(self):
        return describe_cluster(self.admin).topics

    def topic_names(self):
        return set(self.admin.list_topics(timeout=60).topics)

    def create(self, name, partitions, **config):
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        self.admin.create_topics([NewTopic(name, partitions, 1, config=config)])[name].result()
        wait_until(lambda: name in self.topic_names(), f"{name} was not created")

    def delete(self, *topics):
        names = self.topic_names() & {topic.name for topic in topics or kafka.ALL}
        for deleted in (self.admin.delete_topics(list(names)) if names else {}).values():
            deleted.result()
        wait_until(lambda: not names & self.topic_names(), f"{names} are still there")

    def configure(self, topic, name, value):
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        change = ConfigResource("topic", topic.name, incremental_configs=[entry])
        self.admin.incremental_alter_configs([change])[change].result()
        wait_until(lambda: self.topics()[topic.name].config[name] == value, f"{name} is not set")

    def allow(self, user, kind, *operations):
        """Let the user do these to every topic, or to every group."""
        for operation in operations:
            rule = (ResourceType[kind], "*", ResourcePatternType.LITERAL, f"User:{user}", "*")
            rule += (AclOperation[operation], AclPermissionType.ALLOW)
            (created,) = self.admin.create_acls([AclBinding(*rule)]).values()
            created.result()
            wait_until(
                lambda rule=rule: self.admin.describe_acls(AclBindingFilter(*rule)).result(),
                "the broker has not heard of the ACL",
            )
