import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from probes import Counter, NanRewardWalker, Walker, assert_same_weights, reach, snapshot

import umrl
from umrl import UmrlError
from umrl.discovery.slow import SlowDiscovery
from umrl.experiments import stages
from umrl.runs.folder import RunFolder, read_manifest


def train(out, env="point", **given):
    return umrl.train(env, out=out, progress=False, **{"preset": "smoke"} | given)


KILL_AT_A_RENAME = """
import os, signal, sys, umrl
from pathlib import Path
from umrl.experiments import stages
stages.SAVE_EVERY_SECONDS = 0
out, target, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
replace, seen = Path.replace, []
def dying(self, path):
    seen.extend([path] * path.as_posix().endswith(target))
    if len(seen) == count:
        os.truncate(self, 10)
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(self, path)
Path.replace = dying
umrl.train("point", out=out, preset="smoke")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_run_killed_in_every_kind_of_save_ends_as_an_unbroken_one(smoke_run, tmp_path):
    kills = [
        ("run.json", 1),
        ("discovery/checkpoint.safetensors", 4),
        ("survey.json", 1),
        ("meta/checkpoint.safetensors", 3),
        ("meta/metrics.jsonl", 3),
    ]
    for target, count in kills:
        command = [sys.executable, "-c", KILL_AT_A_RENAME, tmp_path, target, str(count)]
        assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    with pytest.warns(umrl.UmrlWarning, match="not finished"):
        assert len(umrl.load(tmp_path).history) == 4
    resumed = train(tmp_path)
    assert_same_weights(tmp_path, smoke_run)
    assert snapshot(tmp_path).keys() == snapshot(smoke_run).keys()
    for row, unbroken in zip(resumed.history, umrl.load(smoke_run).history, strict=True):
        assert row | {"seconds": 0} == unbroken | {"seconds": 0}


@pytest.mark.parametrize(
    ("env", "method"), [("cheetah", "slow"), (Walker, "diayn"), (Walker, "sumr")]
)
def test_larger_budgets_continue_exactly_on_host_simulators(env, method, tmp_path):
    given = {"env": env, "discover": method, "sim": {"horizon": 20}, "ppo.steps_per_action": 40}
    train(tmp_path / "whole", discovery_steps=800, meta_steps=2000, **given)
    train(tmp_path / "parts", discovery_steps=300, meta_steps=500, **given)
    first = shutil.copytree(tmp_path / "parts", tmp_path / "first")
    train(tmp_path / "parts", discovery_steps=800, meta_steps=500, **given)
    train(tmp_path / "parts", discovery_steps=800, meta_steps=2000, **given)
    assert_same_weights(tmp_path / "whole", tmp_path / "parts")
    (earlier,) = (tmp_path / "parts" / "earlier").iterdir()
    assert snapshot(earlier) == snapshot(first)


def test_training_is_blind_to_the_environments_reward(tmp_path):
    given = {"sim": {"horizon": 20}, "discovery_steps": 4000, "meta_steps": 2000}
    train(tmp_path / "plain", Walker, **given)
    train(tmp_path / "nan", NanRewardWalker, **given)
    assert_same_weights(tmp_path / "plain", tmp_path / "nan")


def test_repeating_a_finished_run_changes_nothing(run_copy):
    before = snapshot(run_copy)
    train(run_copy)
    assert snapshot(run_copy) == before


def test_the_stop_ends_training_and_can_be_lifted(tmp_path):
    given = {"tasks": "goal", "meta_steps": 100_000}
    stopped = train(tmp_path, maml={"stop_window": 3, "stop_tolerance": 100}, **given)
    assert stopped.summary()["meta_steps"] < 60_000
    assert train(tmp_path, maml={"stop_tolerance": 0}, **given).summary()["meta_steps"] >= 100_000


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"sim": {"horizon": 50}}, r"sim\.horizon is None there and 50 here"),
        ({"env": "cheetah"}, "env is point there and cheetah here"),
        ({"meta_steps": 10}, "already taken"),
    ],
)
def test_a_different_run_is_never_overwritten(run_copy, given, message):
    before = snapshot(run_copy)
    with pytest.raises(UmrlError, match=message):
        train(run_copy, **given)
    assert snapshot(run_copy) == before


def test_a_folder_of_other_files_or_in_use_is_refused(run_copy, tmp_path):
    with pytest.raises(UmrlError, match="already holds something else"):
        train(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    with pytest.raises(UmrlError, match="already holds something else"):
        umrl.load(run_copy).adapt(reach, out=run_copy)
    with RunFolder(run_copy).claim(), pytest.raises(UmrlError, match="another process"):
        train(run_copy)


def test_discovered_tasks_are_reused_without_discovering_again(smoke_run, tmp_path, monkeypatch):
    monkeypatch.setattr(SlowDiscovery, "advance", None)
    train(tmp_path / "same", tasks_from=smoke_run)
    assert_same_weights(tmp_path / "same", smoke_run)
    other = train(tmp_path / "other", tasks_from=smoke_run, seed=1, infer={"calm": 0.5})
    assert_same_weights(tmp_path / "other", smoke_run, ["discovery"])
    assert (other.settings.seed, other.settings.discovery_seed) == (1, 0)
    with pytest.raises(UmrlError, match="discovered its tasks differently"):
        train(tmp_path / "clash", tasks_from=smoke_run, features=["x"])


def test_a_full_disk_is_named_and_the_run_resumes(smoke_run, tmp_path, monkeypatch):
    saves = iter(range(8))

    def filling(descriptor):
        if next(saves, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(stages, "SAVE_EVERY_SECONDS", 0)
        patch.setattr(os, "fsync", filling)
        with pytest.raises(UmrlError, match=r"No space left.*free some space"):
            train(tmp_path)
    assert len(RunFolder(tmp_path).discovery.history()) == 3
    assert not list(tmp_path.rglob("*.partial"))
    train(tmp_path)
    assert_same_weights(tmp_path, smoke_run)


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("run.json", lambda data: data[:40]),
        ("run.json", lambda data: b"[]"),
        ("run.json", lambda data: data.replace(b'"width": 16', b'"width": "x"')),
        ("meta/checkpoint.safetensors", lambda data: data[:-9]),
        ("meta/checkpoint.safetensors", lambda data: b""),
        ("meta/checkpoint.safetensors", lambda data: data[:-2000] + bytes(2000)),
        ("discovery/checkpoint.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1])),
        ("meta/metrics.jsonl", lambda data: data[:300]),
        ("meta/metrics.jsonl", lambda data: data.replace(b"env_steps", b"steps")),
    ],
)
def test_damage_is_named_and_never_made_worse(run_copy, file, damage):
    path = run_copy / file
    path.write_bytes(damage(path.read_bytes()))
    before = snapshot(run_copy)
    with pytest.raises(UmrlError, match=f"{path.name} is damaged"):
        train(run_copy)
    assert snapshot(run_copy) == before


def test_a_newer_format_is_refused(run_copy):
    manifest = json.loads((run_copy / "run.json").read_text())
    (run_copy / "run.json").write_text(json.dumps(manifest | {"format": 99}))
    for opener in (umrl.load, umrl.write_report, train):
        with pytest.raises(UmrlError, match=r"format 99.*upgrade"):
            opener(run_copy)


@pytest.mark.parametrize(("method", "count"), [("random", 8), ("slow", 408)])
def test_training_stops_when_most_simulations_blow_up(method, count, tmp_path, monkeypatch):
    monkeypatch.setattr(Counter, "blow_up_starts", range(1000))
    with pytest.raises(UmrlError, match=f"blew up or gave NaN in {count} of {count}"):
        train(tmp_path, Counter, sim={"horizon": 5}, discover=method)


@pytest.mark.parametrize(
    "folder",
    [
        "format-1",
        "format-1-infer",
        "format-1-pearl",
        "format-2",
        "format-3",
        "format-4",
        "format-5",
        "format-6",
    ],
)
def test_a_folder_of_each_format_opens_whole(folder, tmp_path):
    data = Path(__file__).parent / "data" / folder
    run = shutil.copytree(data / "run", tmp_path / "run")
    expected = json.loads((data / "actions.json").read_text())
    policies = {
        "run": umrl.load(run).agent().policy,
        "policy": umrl.load_result(data / "policy").policy,
    }
    for name, policy in policies.items():
        np.testing.assert_allclose(policy(expected["obs"]), expected[name], rtol=1e-4)
    assert "test tasks: goal" in umrl.write_report(run).read_text()
    settings = read_manifest(run / "run.json")["settings"]
    del settings["discover"], settings["meta"]  # as in the command that made it
    continued = umrl.train(out=run, progress=False, **settings | {"meta_steps": 1000})
    assert continued.summary()["meta_steps"] >= 1000
