import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from probes import assert_same_weights

import umrl

# Its own process numbers too, so that no part of Ray outlives it.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]


def can_isolate():
    tools = shutil.which("unshare") and shutil.which("ip")
    return tools and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0


@pytest.mark.skipif(not can_isolate(), reason="it needs iproute2 and a network namespace")
def test_a_cluster_that_loses_a_node_gives_the_local_results(tmp_path):
    given = {"methods": ["random+maml"], "seeds": 2, "preset": "smoke", "progress": False}
    given |= {"sim.horizon": 20, "meta_steps": 1000, "test": {"count": 2, "episodes": 4}}
    script, there = Path(__file__).with_name("two_nodes.py"), {"out": str(tmp_path / "ray")}
    command = [*ISOLATED, sys.executable, script, json.dumps(given | there)]
    output = subprocess.check_output(command, timeout=400)
    remote, interrupted, refusals = json.loads(output.splitlines()[-1])
    local = umrl.compare("point", out=tmp_path / "local", **given)
    assert (interrupted, remote["tables"]["failures"]) == (1, [])
    assert remote["tables"]["seeds"] == local["tables"]["seeds"]
    assert len({row["return"] for row in local["tables"]["seeds"]}) > 4
    assert_same_weights(*(tmp_path / x / "runs/random+maml/seed-1" for x in ("ray", "local")))
    assert "no node of the cluster has 1 cores and 1 GPUs" in refusals[0]
    assert "cannot reach Ray at 127.0.0.1:1" in refusals[1]
