import json
import os
import re
import subprocess
import sys

import pytest
from probes import snapshot

import umrl
from umrl.cache import cache_variables
from umrl.cli import main
from umrl.given import read_toml
from umrl.presets import resolve


def call(capsys, *arguments):
    code = main(list(map(str, arguments)))
    return code, *capsys.readouterr()


@pytest.mark.parametrize("arguments", [[], ["run"], ["adapt"]])
def test_help_imports_no_numerical_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "umrl", *arguments, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage: umrl" in done.stdout
    imported = set(re.findall(r"\|\s+(\w+)$", done.stderr, re.MULTILINE))
    assert "pydantic" in imported
    assert not imported & {"jax", "numpy", "mujoco", "matplotlib"}


def test_run_prints_json_and_writes_a_self_contained_report(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, out, err = call(capsys, "run", "point", "--preset", "smoke", "--test.count", 3, "--json")
    result = json.loads(out)
    names = [method["name"] for method in result["evaluation"]["methods"]]
    assert (code, names) == (0, ["slow+infer", "scratch", "zero action", "shuffled rewards"])
    assert result["evaluation"]["methods"][0]["env_steps"] <= 3 * 8 * 100
    assert "cells" in err
    page = (tmp_path / "runs" / "point" / "report.html").read_text()
    sources = re.findall(r'(?:src|href)="([^",]*)', page)
    assert sources == ["data:image/svg+xml;base64"] * 6


@pytest.mark.parametrize(("env", "family"), [("cheetah", "velocity:3"), ("ant", "direction")])
def test_the_bodies_run_end_to_end(env, family, tmp_path, capsys):
    small = ["--preset", "smoke", "--sim.horizon", 10, "--meta-steps", 200, "--discovery-steps", 1]
    assert call(capsys, "train", env, "--out", tmp_path, *small)[0] == 0
    code, out, _ = call(capsys, "evaluate", tmp_path, "--tasks", family, "--episodes", 4)
    assert (code, family in out) == (0, True)
    assert call(capsys, "report", tmp_path)[0] == 0
    assert "Discovered tasks over" in (tmp_path / "report.html").read_text()


def test_sac_joins_on_request_and_stale_figures_leave_the_report(run_copy, capsys):
    code, out, _ = call(capsys, "evaluate", run_copy, "--sac", "--count", 2, "--episodes", 1)
    assert (code, out.splitlines()[-1].split()[0]) == (0, "SAC")
    assert "SAC" in umrl.write_report(run_copy).read_text()
    umrl.train("point", out=run_copy, preset="smoke", meta_steps=30_000, progress=False)
    assert "has not been evaluated" in umrl.write_report(run_copy).read_text()


def test_adapt_takes_a_file_and_keeps_its_prints_out_of_the_json(smoke_run, tmp_path, capsys):
    (tmp_path / "neighbour_of_reward.py").write_text("GOAL = 0.3")
    reward = tmp_path / "my récompense.py"
    text = "from neighbour_of_reward import GOAL\r\nprint('é')\r\nr = lambda o, a, n: n['x'] - GOAL"
    reward.write_bytes(text.encode("utf-8-sig"))
    flags = ["--reward", f"{reward}:r", "--episodes", 6, "--out", tmp_path / "policy", "--json"]
    code, out, _ = call(capsys, "adapt", smoke_run, *flags)
    assert (code, len(json.loads(out)["returns"])) == (0, 6)
    assert umrl.load_result(tmp_path / "policy").summary() == json.loads(out)
    assert "already holds" in call(capsys, "adapt", smoke_run, *flags)[2]


def test_an_environments_name_stays_text_in_the_report(run_copy):
    manifest = json.loads((run_copy / "run.json").read_text())
    manifest["settings"]["env"] = "<script>$x^$.py:make"
    (run_copy / "run.json").write_text(json.dumps(manifest))
    page = umrl.write_report(run_copy).read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;$x^$" in page


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fly", "invalid choice: 'fly'"),
        ("train point", "required: --out"),
        ("train piont --out new", "unknown environment 'piont'"),
        ("train robot.xml --out new", "no file robot.xml"),
        ("train Pendulum-v1 --out new --sim.kwargs gravity=1", "unexpected keyword"),
        ("train Pendulum-v1 --out new --sim.kwargs g", "takes NAME=VALUE"),
        ("train Pendulum-v1 --out new --sim.keyframe home", "MJCF files only"),
        ("train point --out new --meta bad.py:nan", "it must take"),
        ("adapt run --out new --recorded bad.py", "cannot read bad.py"),
        ("export run --out new.onnx", "give the --out folder of umrl adapt"),
        ("video run --out new.gif", "end its name in .mp4"),
        ("train nowhere.py:make --out new", "no file nowhere.py"),
        ("train point --out new --discover dian", "'off-dads' or 'sumr'"),
        ("train point --out new --preset big", "'smoke', 'standard' or 'paper'"),
        ("train point --out new --tasks velocity", "choose from: goal"),
        ("train point --out new --tasks goal --discover random", "--discover or --tasks"),
        ("train point --out new --features z", "'z'; choose from: x, y"),
        ("train point --out new --maml.task 3", "did you mean --maml.tasks?"),
        ("train point --out new --maml.tasks 0", "maml.tasks is '0': input should be greater"),
        ("train point --out new --maml.inner-rate nan", "finite"),
        ("train point --out new --seed -1", "seed is '-1'"),
        ("train point --out new --sim.integrator rk4", "cheetah and ant only"),
        ("train point --out new --discover diayn --skills.replay-steps 1000000000", "the limit"),
        ("train point --out new --ppo.steps-per-action 10000000", "over the limit"),
        ("train point --out new --maml.tasks 3", "no use for maml settings; add --meta maml"),
        ("adapt run --out new --reward bad.py:nan --zero-shot --episodes 3", "drop --episodes"),
        ("adapt run --out new --reward env --zero-shot", "give a function"),
        ("train point --out new --settings none.toml", "cannot read settings"),
        ("train point --out new --settings typo.toml", "did you mean maml.inner_rate?"),
        ("train point --out new --tasks-from none", "has no run.json"),
        ("train point --out bad.py", "already holds something else"),
        ("run point --out new --test.count 1", "count is '1'"),
        ("report none", "has no run.json"),
        ("evaluate run --tasks goal:x", "limit in goal:x"),
        ("adapt run --out new --reward env", "no reward of its own"),
        ("adapt run --out new --reward bad.py", "FILE.py:NAME"),
        ("adapt run --out new --reward bad.py:other", "no function 'other'"),
        ("adapt run --out new --reward bad.py:nan", "returned nan"),
        ("adapt run --out new --reward bad.py:nan --episodes -1", "episodes is '-1'"),
        ("adapt run --out new --reward broken.py:r", "SyntaxError"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(
    command, message, run_copy, capsys, monkeypatch
):
    home = run_copy.parent
    monkeypatch.chdir(home)
    (home / "bad.py").write_text("def nan(obs, action, next_obs): return float('nan')")
    (home / "broken.py").write_text("def r(:")
    (home / "typo.toml").write_text("[maml]\niner_rate = 1")
    before = snapshot(home)
    code, out, err = call(capsys, *command.split())
    assert (code, out) == (1, "")
    assert re.fullmatch(r"(adapt .*\n)?umrl: error: .*\n", err)
    assert message in err
    assert snapshot(home) == before
    assert not (home / "new").exists()


def test_flags_override_the_file_which_overrides_the_preset(tmp_path, capsys):
    file = tmp_path / "réglages.toml"
    text = (
        'preset = "smoke"\r\nmeta-steps = 1\r\nseed = 4\r\n[maml]\r\nmax_kl = 0.5\r\nwidth = 7\r\n'
    )
    file.write_bytes(text.encode("utf-8-sig"))
    flags = ["--settings", file, "--discover", "random", "--maml.width", 16]
    assert call(capsys, "train", "point", "--out", tmp_path / "run", *flags)[0] == 0
    settings = umrl.load(tmp_path / "run").settings
    assert (settings.seed, settings.maml.max_kl, settings.maml.width) == (4, 0.5, 16)
    assert settings.maml.tasks == resolve("point", {"preset": "smoke"}).maml.tasks == 4
    assert read_toml(file)["maml"]["width"] == 7


def test_the_paper_preset_has_the_published_sizes():
    point, ant = (resolve(env, {"preset": "paper"}) for env in ("point", "ant"))
    assert (point.discriminator.skills, point.maml.tasks, ant.maml.tasks) == (50, 50, 20)
    assert (ant.maml.width, ant.skills.batch, ant.discriminator.blur) == (300, 128, 0)


def test_a_command_keeps_its_compiled_code_in_a_private_folder(smoke_run, tmp_path):
    plain = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    (tmp_path / "reward.py").write_text("def reward(obs, action, next_obs): return next_obs[0]")
    command = [sys.executable, "-m", "umrl", "adapt", smoke_run, "--reward=reward.py:reward"]
    command += ["--episodes=1", "--out=policy"]
    variables = plain | {"XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, check=True)
    assert list((tmp_path / "umrl").glob("*-cache"))
    assert (tmp_path / "umrl").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("given", [{}, {"JAX_COMPILATION_CACHE_DIR": "mine"}])
def test_the_cache_yields_to_the_users_own_and_to_a_folder_that_cannot_be_made(
    given, tmp_path, monkeypatch
):
    if not given:
        (tmp_path / "umrl").touch()
    before = given | {"XDG_CACHE_HOME": str(tmp_path)}
    monkeypatch.setattr(os, "environ", dict(before))
    assert cache_variables() == {}


@pytest.mark.filterwarnings("default")
def test_gymnasiums_warnings_come_without_colour_codes(capsys):
    _, _, err = call(capsys, "check", "CartPole-v0")
    assert "umrl: warning: WARN: The environment CartPole-v0 is out of date" in err
    assert "\x1b" not in err
