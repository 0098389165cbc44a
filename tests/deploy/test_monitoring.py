"""A role's logs and probes, and their page in the docs."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from tidegate.local.ports import free_port
from tidegate.monitor import Monitor
from tidegate.settings import Settings, SettingsError

CHECKOUT = Path(__file__).parents[2]
PAGE = CHECKOUT / "docs/reference/monitoring.md"


def role(script):
    start = "import logging, tidegate.logs; tidegate.logs.configure_logs('worker', 'INFO')\n"
    return subprocess.run([sys.executable, "-c", start + script], capture_output=True, text=True)


def test_a_log_line_carries_its_lineage_and_cannot_be_forged():
    context = {"source": "plant", "device": "pump-1", "table": 'a\n{"level": "error"}\x1b[2J\x9b'}
    output = role(f"logging.getLogger('ingest').info('paused', extra={context!r})").stderr
    assert output.removesuffix("\n").isprintable()
    line = json.loads(output)
    assert line.pop("time").endswith("+00:00")
    assert line == dict(level="info", role="worker", logger="ingest", message="paused", **context)


def test_warnings_and_uncaught_errors_are_json_too():
    result = role(
        "import threading, warnings; warnings.warn('old')\n"
        "thread = threading.Thread(target=lambda: 1 / 0, name='relay')\n"
        "thread.start(); thread.join(); {}['absent']"
    )
    warning, in_thread, in_main = map(json.loads, result.stderr.splitlines())
    assert (result.returncode, warning["level"]) == (1, "warning")
    assert in_thread["message"] == "unexpected error in relay"
    assert in_thread["exception"].endswith("ZeroDivisionError: division by zero")
    assert in_main["exception"].endswith("KeyError: 'absent'")


def test_a_crash_in_native_code_says_where_python_was():
    result = role(
        "import resource, signal; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "signal.raise_signal(signal.SIGSEGV)"
    )
    assert result.returncode == -signal.SIGSEGV
    assert 'File "<string>", line 3' in result.stderr


def test_the_probes_give_what_the_role_says_and_a_taken_port_is_named():
    settings = Settings.model_construct(monitor_port=free_port())
    monitor = Monitor(settings)

    def probe(path):
        response = httpx.get(f"http://127.0.0.1:{settings.monitor_port}{path}", trust_env=False)
        return response.status_code, response.text

    assert (probe("/healthz"), probe("/readyz")) == ((200, "ok\n"), (503, "starting\n"))
    monitor.health, monitor.readiness = lambda: "stuck", lambda: None
    assert (probe("/healthz"), probe("/readyz?verbose")) == ((503, "stuck\n"), (200, "ok\n"))
    assert probe("/")[0] == 404
    with pytest.raises(SettingsError, match=r"TIDEGATE_MONITOR_PORT: .* already in use"):
        Monitor(settings)


def test_every_alert_has_a_test_and_a_row_in_the_docs():
    groups = yaml.safe_load((CHECKOUT / "compose/alerts.yml").read_text())["groups"]
    alerts = {rule["alert"] for group in groups for rule in group["rules"]}
    tests = yaml.safe_load((CHECKOUT / "compose/alerts.test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if "exp_alerts" in case} == alerts
    assert set(re.findall(r"^\| `(Tidegate\w+)`", PAGE.read_text(), re.MULTILINE)) == alerts


def test_the_docs_list_every_series_and_none_is_per_lineage(stack):
    documented = re.findall(r"^\| `(tidegate_\w+)`", PAGE.read_text(), re.MULTILINE)
    urls = stack.endpoints.monitor_urls.values()
    exported = "".join(httpx.get(f"{url}/metrics", trust_env=False).text for url in urls)
    names = set(re.findall(r"^# TYPE (tidegate_\w+)", exported, re.MULTILINE))
    assert {name for name in names if not name.endswith("_created")} == set(documented)
    samples = "".join(re.findall(r"^tidegate_\w+\{.*", exported, re.MULTILINE))
    assert set(re.findall(r'(\w+)="', samples)) <= {
        "source",
        "hold",
        "outcome",
        "le",
        "code",
        "service",
        "step",
    }
