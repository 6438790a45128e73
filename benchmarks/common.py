"""What the benchmarks share: timing in fresh processes, and saving small result files."""

import json
import os
import platform
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

RESULTS = Path(__file__).parent / "results"


def umrl_command(*arguments):
    """Run the command line. Returns its JSON result, its seconds and its peak memory in MB."""
    command = [sys.executable, "-m", "umrl", *map(str, arguments), "--json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return json.loads(output), round(time.perf_counter() - started, 1), usage.ru_maxrss // 1024


def save(name, figures):
    machine = {"cores": len(os.sched_getaffinity(0)), "python": platform.python_version()}
    machine |= {library: version(library) for library in ("jax", "mujoco")}
    RESULTS.mkdir(exist_ok=True)
    text = json.dumps({"machine": machine, **figures}, indent=1)
    (RESULTS / f"{name}.json").write_text(text + "\n")
    print(text)
