"""The agent as a process, a real Mosquitto, and the cloud in memory behind it."""

import getpass
import os
import socket
import subprocess
import sys
import threading
import time

import paho.mqtt.client as mqtt
import trustme

from tests.device.cloud import Cloud
from tidegate.device.settings.config import PASSWORD_VARIABLE
from tidegate.local.conda import fetch_program
from tidegate.testing.device import hang_up
from tidegate.topics.mqtt import Up

PASSWORD = "correct horse"
AGENT = [sys.executable, "-m", "tidegate.device"]

_CONFIG = """\
user {user}
password_file {folder}/passwords
listener {port} 127.0.0.1
listener {tls_port} 127.0.0.1
cafile {folder}/ca.pem
certfile {folder}/server.pem
keyfile {folder}/server.pem
require_certificate true
"""


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Broker:
    """It keeps nothing across a restart. On `tls_port` it wants a client certificate too."""

    def __init__(self, folder):
        self.folder, self.cloud = folder, Cloud()
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            self.port, self.tls_port = a.getsockname()[1], b.getsockname()[1]
        for prefix in ("", "other-"):
            authority = trustme.CA()
            authority.cert_pem.write_to_path(folder / f"{prefix}ca.pem")
            for name in ("server", "client"):
                issued = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
                issued.write_to_path(folder / f"{prefix}{name}.pem")
        passwd = fetch_program("mosquitto", "mosquitto_passwd")
        for flags, user in (("-bc", "cloud"), ("-b", "gateway")):
            command = [passwd, *(f"-{flag}" for flag in flags[1:]), folder / "passwords"]
            subprocess.run([*command, user, PASSWORD], check=True)
        (folder / "mosquitto.conf").write_text(_CONFIG.format(user=getpass.getuser(), **vars(self)))

    def start(self):
        command = [fetch_program("mosquitto", "mosquitto"), "-c", self.folder / "mosquitto.conf"]
        with (self.folder / "mosquitto.log").open("ab") as log:
            self._process = subprocess.Popen(command, stderr=log)
        subscribed = threading.Event()
        client = self._client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.username_pw_set("cloud", PASSWORD)
        client.reconnect_delay_set(0.05, 0.05)
        client.on_connect = lambda *_: client.subscribe([(f"s/d/{up}", 1) for up in Up])
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = self._pass_on
        client.connect_async("127.0.0.1", self.port)
        client.loop_start()
        assert subscribed.wait(60), (self.folder / "mosquitto.log").read_text()

    def stop(self):
        hang_up(self._client)
        self._process.kill()
        self._process.wait()

    def tell(self, message):
        channel, payload = message
        self._client.publish(f"s/d/{channel}", payload, qos=1)

    def _pass_on(self, _, __, message):
        for answer in self.cloud.receive(message.topic.removeprefix("s/d/"), message.payload):
            self.tell(answer)


class AgentProcess:
    """`tidegate-device run`. Later flags override earlier ones."""

    def __init__(self, db, mqtt_url, *flags, password=PASSWORD, program=AGENT):
        self.state, self.log = db.with_suffix(".state"), ""
        self.process = subprocess.Popen(
            [
                *(*program, "run", f"--db={db}", f"--state={self.state}", f"--mqtt-url={mqtt_url}"),
                *("--root=s/d", "--username=gateway", "--flush-interval=0.05", *flags),
            ],
            env={**os.environ, PASSWORD_VARIABLE: password},
            stderr=subprocess.PIPE,
            text=True,
        )
        self._reader = threading.Thread(target=self._read_log)
        self._reader.start()

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log or not self._reader.is_alive())
        assert text in self.log

    def finish(self):
        """Returns the exit status."""
        status = self.process.wait(120)
        self._reader.join()
        assert "Traceback" not in self.log, self.log
        return status

    def kill(self):
        self.process.kill()
        self.finish()

    def _read_log(self):
        with self.process.stderr as lines:
            for line in lines:
                self.log += line
