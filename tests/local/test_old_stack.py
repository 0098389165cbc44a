"""RabbitMQ tries to start an epmd once a minute, so a young stack proves little.

This runs last, when the shared stack is old enough anyway.
"""

import re

from tests.local.processes import age_seconds, listening_addresses, processes_in
from tidegate.local.process import is_running, process_tree
from tidegate.local.waiting import wait_until


def test_an_old_stack_has_no_stray_process_and_listens_on_loopback_alone(stack):
    stack.wait_ready()
    starts = re.findall(r"Time to start RabbitMQ: (\d+) ms", stack.log("broker"))
    start_seconds = int(starts[-1]) / 1000 if starts else 0  # The log may have been rotated.
    wait_until(lambda: age_seconds(stack.pid("broker")) > start_seconds + 70, "it is young", 200)

    found = processes_in(stack.data_dir)
    supervised = {pid for part in stack.parts for pid in process_tree(stack.pid(part))}

    assert stack.pid("broker") in found
    assert [pid for pid in found if pid not in supervised and is_running(pid)] == []
    assert {host for host, _ in listening_addresses({*found, *supervised})} == {"127.0.0.1"}
