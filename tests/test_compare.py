import csv
import json
import shutil
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest
from probes import snapshot

import umrl
from umrl.cli import main
from umrl.compare_settings import CompareSettings
from umrl.comparison.jobs import jobs_of
from umrl.comparison.methods import make_methods
from umrl.comparison.summary import Outcomes, summarise
from umrl.given import merge, validate

ODD_NAME = "=<b>50%_$x$</b>"
SETTINGS = f"""
methods = ["diayn+maml", "best-skill", "vime", "random"]
seeds = 1
preset = "smoke"
sim.horizon = 20
discovery_steps = 500
meta_steps = 1500
vime = {{ episodes = 4, updates = 5, width = 4 }}
test = {{ count = 2, episodes = 8, checkpoints = true }}

[[variants]]
name = "{ODD_NAME}"
method = "zero"
episodes = 3
"""


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """It is killed once on the way. Also gives what the killed command had finished."""
    folder = tmp_path_factory.mktemp("compare")
    (folder / "given.toml").write_text(SETTINGS)
    arguments = ["compare", "point", "--settings", "given.toml", "--out", "out", "--json"]
    command = [sys.executable, "-m", "umrl", *arguments]
    with subprocess.Popen(command, cwd=folder) as first:
        while first.poll() is None and not any(folder.glob("out/discovery/*/*/job.json")):
            time.sleep(0.1)
        first.kill()
    early = {path: path.read_bytes() for path in folder.rglob("job.json")}
    return folder, json.loads(subprocess.check_output(command, cwd=folder)), early


def again(folder, **changes):
    return umrl.compare(
        "point", out=folder / "out", settings=folder / "given.toml", progress=False, **changes
    )


def job_times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("job.json")}


def test_it_survives_a_kill_shares_discovery_and_counts_each_stage(compared):
    folder, summary, early = compared
    assert 0 < len(early) < len(list(folder.rglob("job.json")))
    assert all(path.read_bytes() == data for path, data in early.items())
    assert len(list(folder.glob("out/discovery/diayn*/*"))) == 1
    costs = {row["method"]: list(row.values())[1:5] for row in summary["tables"]["costs"]}
    assert costs["diayn+maml"] == [640, 1600, pytest.approx(150, abs=10), 0]
    assert costs["best-skill"][:3] == [640, 0, pytest.approx(150, abs=10)]
    assert costs["vime"][:2] == [560, 0]
    assert costs["vime"][3] == pytest.approx(5 * 8 * 8 * 20, rel=0.1)
    assert (costs["random"], costs[ODD_NAME]) == ([160, 0, 0, 0], [0, 0, 0, 0])
    assert {row["trained"] for row in summary["tables"]["checkpoints"]} >= {"25%", "all"}


def test_a_methods_run_is_the_one_that_train_would_make(compared):
    (run,) = compared[0].glob("out/runs/diayn+maml/*")
    before = snapshot(run / "meta")
    given = {"sim.horizon": 20, "discovery_steps": 500, "meta_steps": 1500, "preset": "smoke"}
    learner = umrl.train("point", out=run, discover="diayn", progress=False, **given)
    assert snapshot(run / "meta") == before
    assert learner.summary()["meta_steps"] == 1600


def test_a_users_names_stay_text_in_every_file(compared):
    folder, summary, _ = compared
    paper, page = folder / summary["files"] / "paper", (folder / "out/report.html").read_text()
    assert "<b>" not in page
    assert "=&lt;b&gt;50%_$x$" in page
    rows = list(csv.DictReader((paper / "returns.csv").read_text("utf-8-sig").splitlines()))
    assert (rows[-1]["method"], rows[-1]["episodes"]) == (f"'{ODD_NAME}", "3")
    assert float(rows[-1]["mean"]) < 0
    assert r"\textgreater{}50\%\_\$x\$" in (paper / "returns.tex").read_text("utf-8")
    figures = {path.stem for path in paper.glob("*.pdf") if path.read_bytes().startswith(b"%PDF")}
    assert figures == {"returns", "checkpoints", "tasks", "coverage", "paths"}


def test_finished_work_is_skipped_and_unlike_work_is_refused(compared, tmp_path):
    folder = shutil.copytree(compared[0], tmp_path / "copy")
    before = snapshot(folder)
    for changes, message in [
        ({"sim": {"horizon": 21}}, "different environment .*horizon is 20 there and 21 here"),
        ({"meta_steps": 2000}, r"different diayn\+maml .*meta_steps is 1500 there and 2000"),
        ({"vime": {"width": 5}}, "different vime .*vime.width is 4 there and 5"),
    ]:
        with pytest.raises(umrl.UmrlError, match=message):
            again(folder, **changes)
    assert snapshot(folder) == before
    jobs = job_times(folder)
    fewer = again(folder, methods=["vime"], test={"target": 1})
    assert jobs == job_times(folder)
    assert [row["median"] for row in fewer["tables"]["reaching"]] == [None, None]
    assert not list(Path(fewer["files"]).glob("paper/checkpoints.*"))
    (folder / "out/report.html").unlink()
    assert "never" in umrl.write_report(folder / "out").read_text()


def test_a_saved_comparison_opens_with_nothing_left_to_do(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "data/format-2-compare", tmp_path / "copy")
    (file,) = folder.glob("out/tests/*/summary.json")
    saved = json.loads(file.read_text())["tables"]
    assert "random+maml" in umrl.write_report(folder / "out").read_text()
    jobs = job_times(folder)
    tables = again(folder)["tables"]
    assert jobs == job_times(folder)
    assert (tables["seeds"], tables["costs"]) == (saved["seeds"], saved["costs"])


def test_a_comparison_that_names_a_retired_setting_goes_on(tmp_path):
    given = {"methods": ["slow+infer"], "seeds": 1, "preset": "smoke", "sim.horizon": 5}
    given |= {"discovery_steps": 1, "meta_steps": 1, "test": {"count": 2, "episodes": 1}}
    first = umrl.compare("point", out=tmp_path, progress=False, **given)
    manifest = json.loads((file := tmp_path / "comparison.json").read_text())
    manifest["methods"]["slow+infer"]["infer.average"] = 12
    file.write_text(json.dumps(manifest | {"format": 4}))
    second = umrl.compare("point", out=tmp_path, progress=False, **given)
    assert second["tables"]["seeds"] == first["tables"]["seeds"]


def test_a_resumed_job_counts_the_seconds_from_before(compared, tmp_path):
    folder = shutil.copytree(compared[0], tmp_path / "copy")
    (outcome,) = folder.glob("out/discovery/random*/*/job.json")
    outcome.unlink()
    again(folder, methods=["random"])
    (only_round,) = (outcome.parent / "discovery/metrics.jsonl").read_text().splitlines()
    assert json.loads(outcome.read_text())["seconds"] == json.loads(only_round)["seconds"]


def test_other_physics_is_refused(tmp_path):
    given = {"methods": ["zero"], "seeds": 1, "preset": "smoke", "sim.horizon": 3}
    umrl.compare("ant", out=tmp_path, progress=False, **given)
    with pytest.raises(umrl.UmrlError, match="integrator is None there and rk4 here"):
        umrl.compare("ant", out=tmp_path, **given, **{"sim.integrator": "rk4"})


@pytest.fixture
def own(tmp_path):
    return Path(shutil.copy(Path(__file__).parents[1] / "examples/own.py", tmp_path))


def test_an_edit_of_the_users_tasks_gives_new_results_and_keeps_the_old(own, tmp_path):
    given = {"methods": ["zero"], "seeds": 1, "sim.horizon": 5, "progress": False}
    given["test"] = {"tasks": f"{own}:corners", "count": 2, "episodes": 1}
    near = umrl.compare("point", out=tmp_path / "out", **given)["tables"]["returns"][-1]
    before = job_times(tmp_path)
    own.write_text(own.read_text().replace("0.4", "0.8"))
    far = umrl.compare("point", out=tmp_path / "out", **given)["tables"]["returns"][-1]
    assert far["mean"] == pytest.approx(2 * near["mean"])
    assert before.items() < job_times(tmp_path).items()


@pytest.mark.parametrize(
    ("env", "method", "redone"),
    [
        ("point", "diayn+maml", []),
        ("point", "diayn+{}:Holds", ["meta", "test"]),
        ("point", "{}:corners+maml", ["meta", "test"]),
        ("point", "{}:Wander+maml", ["discovery", "meta", "test"]),
        ("{}:make", "vime", ["discovery", "test"]),
    ],
)
def test_an_edit_redoes_only_the_jobs_that_rest_on_it(own, env, method, redone):
    asked, env = CompareSettings(methods=[method.format(own)]), env.format(own)
    (method,) = make_methods(asked, {"env": env}, 0)
    before = jobs_of(method, env, asked.test)
    own.write_text(own.read_text().replace("64", "65"))
    after = jobs_of(method, env, asked.test)
    assert [stage for stage in after if after[stage].folder != before[stage].folder] == redone


def test_a_failed_seed_is_reported_as_failed_and_tried_again(tmp_path, capsys):
    file, crashes = tmp_path / "fragile.py", tmp_path / "crashes"
    file.write_text(f"""
import os, sys
sys.path.append({str(Path(__file__).parent)!r})
from probes import Walker

def make():
    if "UMRL_JOB_CORES" in os.environ and not os.path.exists({str(crashes)!r}):
        os.mkdir({str(crashes)!r})
        os._exit(9)
    return Walker()
""")
    command = ["compare", f"{file}:make", "--out", str(tmp_path / "out"), "--methods", "zero"]
    command += ["--seeds", "2", "--preset", "smoke", "--sim.horizon", "5", "--cores", "64"]
    assert main(command) == 1
    out, err = capsys.readouterr()
    assert "zero (1 of 2 seeds failed)" in out
    assert "zero failed on seed 0" in err
    assert "exit status 9" in (tmp_path / "out/report.html").read_text()
    assert main(command) == 0
    assert "seeds failed" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"methods": ["dyain"]}, "unknown method 'dyain'"),
        ({"methods": ["diayn+mammal"]}, "setting meta"),
        ({"methods": ["velocity+maml"]}, "unknown task family"),
        ({"methods": ["sac", "sac"]}, "two methods are named sac"),
        ({"features": ["z"]}, "unknown observation"),
        ({"meta": "maml"}, "takes no meta setting"),
        ({"discovery_seed": 1}, "would not be independent"),
        ({"seeds": 0}, "setting seeds"),
        ({"test": {"tasks": "discovered"}}, "test tasks that all its methods share"),
        ({"variants": [{"name": "a", "method": "sac", "sim.horizon": 3}]}, "its own sim"),
        ({"variants": [{"name": "a", "method": "sac", "widht": 3}]}, "unknown setting widht"),
        ({"vime": {"replay_steps": 10**9}}, "vime.replay_steps"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(given, message, tmp_path):
    with pytest.raises(umrl.UmrlError, match=message):
        umrl.compare("point", out=tmp_path / "out", **given)
    assert not (tmp_path / "out").exists()


def outcomes(name, means, tasks=2):
    """Each seed's return is -100 at first, then its mean."""
    tests = {
        seed: {"marks": [0, 5], "taken": [None, 0], "returns": [[-100] * tasks, [mean] * tasks]}
        for seed, mean in means.items()
    }
    return Outcomes(name, {seed: {"test": test} for seed, test in tests.items()}, {})


@pytest.mark.parametrize("tasks", [2, 1000])
def test_intervals_are_over_seeds_and_differences_pair_the_seeds_that_both_have(tasks):
    first = outcomes("first", dict(enumerate([0, 10, 20, 30, 40])), tasks)
    second = outcomes("second", {1: 9, 3: 29, 4: 39}, tasks)
    tables = summarise([first, second, outcomes("lone", {0: 3})], 15)["tables"]
    interval = [tables["returns"][1][name] for name in ("mean", "low", "high")]
    assert interval == pytest.approx([20, 20 - 19.632, 20 + 19.632], abs=1e-3)  # 2.7764 x 7.0711
    assert list(tables["differences"][1].values()) == ["first", "second", 5, 3, 1, 1, 1]
    assert tables["returns"][-1]["high"] is None
    reaching = [list(row.values())[2:] for row in tables["reaching"]]
    assert reaching == [[5, 3, 5, 5, None], [3, 2, 5, 5, None], [1, 0, None, None, None]]


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).parent.parent.glob("experiments/*.toml")), ids=lambda x: x.stem
)
def test_the_experiments_of_the_repository_are_valid(file):
    shared = merge(tomllib.loads(file.read_text("utf-8")))
    own = {name: shared.pop(name) for name in CompareSettings.model_fields if name in shared}
    assert len(make_methods(validate(CompareSettings, own), shared, 0)) > 1
