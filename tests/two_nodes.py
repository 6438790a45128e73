"""Run inside a new network namespace: compares on two Ray nodes, and kills one midway.

Prints the summary, how many jobs were running on the killed node, and two refusals.
"""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

import umrl

ADDRESS = "127.0.0.1:6379"
assert [name for _, name in socket.if_nameindex()] == ["lo"]
subprocess.check_call(["ip", "link", "set", "lo", "up"])
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_health_check_period_ms": "500"}
os.environ |= {"RAY_worker_niceness": "0"}  # or the other tests would starve its jobs
os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}


def start_node(*flags):
    """Each node keeps its jobs' files in a folder of its own."""
    ray = Path(sys.executable).with_name("ray")
    sizes = ["--num-cpus=1", "--object-store-memory=100000000", "--node-ip-address=127.0.0.1"]
    node = subprocess.Popen(
        [ray, "start", "--block", *sizes, *flags],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": tempfile.mkdtemp(dir=scratch), "PYTHONUNBUFFERED": "1"},
    )
    next(line for line in node.stdout if "Ray runtime started" in line)
    return psutil.Process(node.pid)


def kill(node):
    for process in [node, *node.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def kill_when_busy(node):
    while not interrupted:
        time.sleep(0.2)
        with contextlib.suppress(psutil.Error):
            lines = (" ".join(process.cmdline()) for process in node.children(recursive=True))
            interrupted.extend(line for line in lines if "umrl.envs.worker" in line)
    kill(node)


with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
    head = ["--head", "--include-dashboard=false", "--disable-usage-stats", f"--temp-dir={scratch}"]
    stack.callback(kill, start_node(*head))
    stack.callback(kill, second := start_node(f"--address={ADDRESS}"))
    interrupted, given = [], json.loads(sys.argv[1])
    threading.Thread(target=kill_when_busy, args=(second,), daemon=True).start()
    summary, refusals = umrl.compare("point", ray=ADDRESS, **given), []
    for wrong in ({"ray": ADDRESS, "gpus": 1}, {"ray": "127.0.0.1:1"}):
        try:
            umrl.compare("point", **given | {"seeds": 3} | wrong)
        except umrl.UmrlError as error:
            refusals.append(str(error))
print(json.dumps([summary, len(interrupted), refusals]))
