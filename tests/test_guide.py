"""Runs the commands of the guide to one's own robot, and the examples of one's own methods."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from probes import frames, reach

import umrl
from umrl import UmrlError
from umrl.cli import main

ROOT = Path(__file__).parent.parent
GUIDE = (ROOT / "docs" / "your-own-robot.md").read_text("utf-8")
OWN = ROOT / "examples" / "own.py"
BRIEF = ["--preset", "smoke", "--sim.horizon", "20", "--ppo.steps-per-action", "200"]
BRIEF += ["--discovery-steps", "1000", "--meta-steps", "1000", "--infer.patience", "0"]


def can_draw():
    code = "import os; os.environ.setdefault('MUJOCO_GL', 'egl'); import mujoco; "
    code += "mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>')).close()"
    return subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_the_guide_goes_from_a_model_to_an_exported_policy(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples"))
    commands, drawing = re.findall(r"^umrl (.*)", GUIDE, re.MULTILINE), can_draw()
    for words in map(shlex.split, commands):
        status = main(words + BRIEF * (words[0] == "train"))
        out, err = capsys.readouterr()
        if words[0] == "video" and not drawing:
            assert (status, "install EGL" in err) == (1, True)
            continue
        assert status == 0, err
        if words[0] == "check":
            assert re.search(r"tip_z .*elbow +0 to 2.2\n.*No problems", out, re.DOTALL)
        if words[0] == "train":
            Path("arm.xml").unlink()
    if drawing:
        skills, touch = frames("skills.mp4"), frames("touch.mp4")
        assert (len(skills), len(touch)) == (4 * 20, 20)
        assert np.abs(touch[0] - touch[-1]).max() > 50

    (code,) = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    code = f"import sys; sys.modules['jax'] = None\n{code}\nprint(action[0].tolist())"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert re.fullmatch(r"\{'turn'.*'shoulder'.*'elbow'.* every 0.05 s", printed[0])
    live = umrl.load_result("policies/touch").policy(np.zeros(9))
    np.testing.assert_allclose(json.loads(printed[1]), live, atol=1e-5)

    moved = shutil.move("runs/arm", tmp_path / "moved")
    evaluation = umrl.evaluate(moved, count=2, episodes=1, progress=False)
    assert evaluation["family"] == "held-out discovered tasks"


def test_without_graphics_only_video_fails_and_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    arm, run = ROOT / "examples" / "arm.xml", str(tmp_path / "run")
    assert main(["train", str(arm), "--out", run, "--sim.sites", "tip", *BRIEF]) == 0
    assert umrl.write_report(run).exists()
    with pytest.raises(UmrlError, match="install EGL"):
        umrl.video(run, tmp_path / "skills.mp4")
    assert not (tmp_path / "skills.mp4").exists()


def test_own_discovery_and_meta_learner_train_adapt_and_export(tmp_path):
    given = {"discover": f"{OWN}:Wander", "meta": f"{OWN}:Holds"}
    learner = umrl.train("point", out=tmp_path / "run", progress=False, **given)
    result = learner.adapt(reach, episodes=8, out=tmp_path / "policy")
    assert result.policy_return == pytest.approx(result.returns.max())
    assert result.returns.max() > result.returns.min() + 10
    assert umrl.export(tmp_path / "policy", tmp_path / "p.onnx", OWN)["largest_error"] < 1e-6
    evaluation = umrl.evaluate(tmp_path / "run", "discovered", code=OWN, count=2, episodes=1)
    assert evaluation["family"] == "discovered tasks, seen in training"
    assert "Wander" in umrl.write_report(tmp_path / "run").read_text()


def test_loading_runs_no_code_that_the_caller_did_not_name(tmp_path):
    trap, run = tmp_path / "own.py", tmp_path / "run"
    trap.write_text(f"{OWN.read_text()}\nopen({str(tmp_path / 'ran')!r}, 'w').close()")
    given = {"tasks": f"{trap}:corners", "preset": "smoke", "meta_steps": 1, "progress": False}
    umrl.train("point", out=run, **given).adapt(reach, 1, out=tmp_path / "policy")
    (tmp_path / "ran").unlink()
    for opener, path in [(umrl.load, run), (umrl.load_result, tmp_path / "policy")]:
        with pytest.raises(UmrlError, match="name its file again with --code"):
            opener(path)
    umrl.write_report(run)
    assert umrl.load(run, code=OWN).settings.meta == "infer"
    assert not (tmp_path / "ran").exists()
