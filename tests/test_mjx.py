from pathlib import Path

import numpy as np
import pytest

import umrl
from umrl.envs import for_training, make_env
from umrl.envs.rollout import random_episodes
from umrl.settings import SimSettings

ARM = str(Path(__file__).parents[1] / "examples" / "arm.xml")
BALL = """<mujoco><option timestep="0.01" {option}/>
<worldbody><geom type="plane" size="9 9 1"/>
<body pos="0 0 0.2"><joint name="x" type="slide" axis="1 0 0" {joint}/>
<joint name="z" type="slide"/><geom size="0.1"/></body></worldbody>
<actuator><motor joint="x" gear="20" ctrlrange="-1 1"/></actuator></mujoco>"""


def ball(folder, option="", joint=""):
    (folder / "ball.xml").write_text(BALL.format(option=option, joint=joint))
    return str(folder / "ball.xml")


def on_both(source, **sim):
    sim = SimSettings(physics="mjx", **sim)
    host = make_env(source, sim)
    envs = host, for_training(host, sim)
    return [random_episodes(env, 4, np.random.default_rng(0)) for env in envs]


@pytest.mark.parametrize("model", ["arm", "ball"])
def test_mjx_follows_batch_from_the_same_starts(model, tmp_path):
    source, sim = (ARM, {"sites": ["tip"]}) if model == "arm" else (ball(tmp_path), {})
    batch, mjx = on_both(source, horizon=8, **sim)
    assert np.ptp(batch.path, axis=1).min() > 1e-3
    np.testing.assert_allclose(mjx.path, batch.path, atol=2e-3)
    np.testing.assert_allclose(mjx.actions, batch.actions, atol=1e-6)
    assert mjx.valid.all() and not (mjx.terminated | mjx.unstable).any()


def test_a_blow_up_in_mjx_ends_the_episode_at_its_last_sound_step(tmp_path):
    _, mjx = on_both(ball(tmp_path, joint='stiffness="4e5"'), horizon=8)
    assert mjx.unstable.all() and np.abs(mjx.path).max() < 1e10
    for path, length in zip(mjx.path, mjx.lengths, strict=True):
        assert 0 < length < 8 and (path[length:] == path[length]).all()


def test_a_run_trains_in_mjx_and_then_adapts_and_resumes_without_it(tmp_path):
    given = {"preset": "smoke", "out": tmp_path / "run", "progress": False, "discovery_steps": 1}
    given |= {"discover": "random", "meta_steps": 1}
    learner = umrl.train(ball(tmp_path), sim={"horizon": 5, "physics": "mjx"}, **given)
    assert learner.adapt(lambda obs, action, next_obs: next_obs["x"], 4).env_steps == 20
    longer = umrl.train(ball(tmp_path), sim={"horizon": 5}, **given | {"meta_steps": 500})
    assert len(longer.history) > len(learner.history)


def test_what_mjx_cannot_simulate_is_refused_before_anything_is_written(tmp_path):
    for source, message in [
        (ball(tmp_path, option='solver="PGS"'), "MJX cannot simulate.*PGS.*drop --sim.physics"),
        ("point", "sim.physics applies to"),
    ]:
        with pytest.raises(umrl.UmrlError, match=message):
            umrl.train(source, out=tmp_path / "run", sim={"physics": "mjx"})
    assert not (tmp_path / "run").exists()
