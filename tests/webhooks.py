"""A webhook's receiver on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tidegate.local.waiting import wait_until


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Answers with `status`, once `is_answering` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.status, self.is_answering = [], 200, threading.Event()
        self.is_answering.set()

    def taken(self, cause):
        """Return the notifications of one cause that it has accepted, each once."""
        once = {
            each.headers["webhook-id"]: each.json for each in self.requests if each.status < 300
        }
        return [each for each in once.values() if each["cause"] == cause]

    def wait_for(self, cause, count):
        wait_until(lambda: len(self.taken(cause)) >= count, f"{cause} is not told {count} times")
        return self.taken(cause)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Request(self.path, headers, body, status))
        self.server.is_answering.wait()
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield receiver
        finally:
            receiver.is_answering.set()
            receiver.shutdown()
