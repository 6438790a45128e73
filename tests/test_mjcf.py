import shutil

import numpy as np
import pytest

import umrl
from umrl import UmrlError
from umrl.envs import make_env
from umrl.envs.rollout import random_episodes
from umrl.settings import SimSettings

MODEL = """<mujoco><compiler meshdir="meshes" angle="radian"/>
  <option timestep="0.01" gravity="0 0 0"/>
  <asset><mesh name="wedge" file="wedge.obj"/></asset>
  <worldbody><include file="parts/cart.xml"/></worldbody>
  <actuator><position name="servo" joint="rail" kp="200" kv="30" ctrlrange="-1.5 -0.2"/></actuator>
  <sensor><jointpos name="encoder" joint="rail"/></sensor>
  <keyframe><key name="near" qpos="-0.5"/><key name="moving" qpos="0" qvel="1"/></keyframe>
</mujoco>"""
CART = """<mujoco><body name="cart"><joint name="rail" type="slide" axis="1 0 0"/>
  <geom type="mesh" mesh="wedge" mass="1"/><site name="flag" pos="0 0 0.5"/></body></mujoco>"""
WEDGE = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 2 3 4\nf 1 4 3\n"


def write(folder, old="", new=""):
    files = {"cart.xml": MODEL.replace(old, new), "parts/cart.xml": CART, "meshes/wedge.obj": WEDGE}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return str(shutil.move(folder / "cart.xml", folder / "robot.xml"))


def rng():
    return np.random.default_rng(0)


def test_every_position_is_of_the_present_step(tmp_path):
    sim = {"keyframe": "moving", "reset_noise": 0, "control_rate": 100}
    model = write(tmp_path, 'kp="200" kv="30"', 'kp="0"')
    env = make_env(model, SimSettings(bodies=["cart"], sites=["flag"], **sim))
    env.reset(1, rng())
    step = env.step(np.zeros((1, 1)), np.ones(1, bool))
    seen = dict(zip(env.spec.obs_names, step.obs[0], strict=True))
    for name in ("rail", "encoder", "cart_x", "flag_x"):
        assert seen[name] == pytest.approx(0.01)
    assert (seen["rail_vel"], seen["flag_z"], env.spec.control_period) == (1, 0.5, 0.01)


def test_it_starts_at_the_first_keyframe_and_a_servo_reaches_both_ends(tmp_path):
    env = make_env(write(tmp_path), SimSettings())
    np.testing.assert_allclose(env.reset(2, rng())[:, 0], -0.5, atol=0.02)
    for _ in range(40):
        step = env.step(env.spec.to_action(np.float32([[-1], [1]])), np.ones(2, bool))
    np.testing.assert_allclose(step.obs[:, 0], [-1.5, -0.2], atol=1e-3)
    assert (env.spec.action_names, env.spec.control_period) == (("servo",), 0.05)


@pytest.mark.parametrize(
    ("change", "sim", "message"),
    [
        ((' ctrlrange="-1.5 -0.2"', ""), {}, "no range is set for the actuators servo"),
        (("wedge.obj", "gone.obj"), {}, "cannot load.*gone.obj"),
        (("</mujoco>", ""), {}, "cannot load"),
        ((), {"keyframe": "far"}, "'far'; choose from: near, moving"),
        ((), {"sites": ["cart"]}, "'cart'; choose from: flag"),
        ((), {"control_rate": 30}, r"use --sim.control-rate 33\.333"),
    ],
)
def test_faults_of_a_model_are_named(change, sim, message, tmp_path):
    with pytest.raises(UmrlError, match=message):
        make_env(write(tmp_path, *change), SimSettings(**sim))


@pytest.mark.parametrize("name", ["ROBOT.XML", "robot.mjcf"])
def test_a_file_as_windows_saves_it_gives_the_same_episodes(name, tmp_path):
    clean = write(tmp_path)
    (tmp_path / name).write_bytes(MODEL.replace("\n", "\r\n").encode("utf-8-sig"))
    envs = (make_env(str(file), SimSettings(horizon=5)) for file in (clean, tmp_path / name))
    np.testing.assert_array_equal(*(random_episodes(env, 2, rng()).path for env in envs))


def test_check_names_unstable_physics(tmp_path):
    (problem, *_) = umrl.check(write(tmp_path, 'kp="200"', 'kp="1e6"'))["problems"]
    assert "blew up" in problem and "shorten its time step" in problem


def test_a_run_keeps_its_model_and_refuses_a_changed_one(tmp_path):
    given = {"preset": "smoke", "discover": "random", "meta_steps": 1, "sim": {"horizon": 10}}
    model, run = write(tmp_path / "modèle"), tmp_path / "run"
    umrl.train(model, out=run, progress=False, **given)
    expected = random_episodes(make_env(model, SimSettings(horizon=10)), 2, rng())
    umrl.train(model, out=run, progress=False, **given)
    for change in [("200", "201"), ('gravity="0 0 0"', "")]:
        with pytest.raises(UmrlError, match="the model has changed"):
            umrl.train(write(tmp_path / "modèle", *change), out=run, **given)
    shutil.rmtree(tmp_path / "modèle")
    moved = umrl.load(shutil.move(run, tmp_path / "moved")).run.simulator(None)
    np.testing.assert_array_equal(random_episodes(moved, 2, rng()).path, expected.path)
