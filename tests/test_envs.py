import os
import subprocess
import sys

import gymnasium
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text, Tuple
from hypothesis import given
from hypothesis import strategies as st
from jax.tree_util import Partial
from probes import Counter, Walker

from umrl import UmrlError
from umrl.envs import make_env
from umrl.envs.physics import MujocoEnv
from umrl.envs.rollout import random_episodes, rollout, tally
from umrl.settings import SimSettings
from umrl.spec import EnvSpec


def rng(seed=0):
    return np.random.default_rng(seed)


def constant(*choice):
    return Partial(_constant, jnp.array(choice, float))


def _constant(choice, obs, noise, step):
    return jnp.broadcast_to(choice, noise.shape)


def test_point_adds_clipped_actions_and_stops_at_the_walls():
    episodes = rollout(make_env("point", SimSettings()), constant(5, -0.05), (1,), rng())
    assert episodes.path.shape == (1, 101, 2)
    expected = [[0, 0], [0.1, -0.005], [1, -0.5]]
    np.testing.assert_allclose(np.asarray(episodes.path)[0, [0, 1, 100]], expected, atol=1e-5)
    np.testing.assert_allclose(episodes.choices[0, 0], [5, -0.05])


@pytest.mark.parametrize(
    ("name", "gym_id", "integrator", "options"),
    [
        ("cheetah", "HalfCheetah-v5", None, {}),
        ("ant", "Ant-v5", "rk4", {"include_cfrc_ext_in_observation": False}),
    ],
)
def test_bodies_follow_gymnasium_step_for_step(name, gym_id, integrator, options, tmp_path):
    ours = make_env(name, SimSettings(integrator=integrator))
    obs = ours.reset(1, rng())[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)  # Gymnasium lets MuJoCo write its log
        theirs = gymnasium.make(gym_id, exclude_current_positions_from_observation=False, **options)
    theirs.reset(seed=0)
    theirs.unwrapped.set_state(obs[: ours.model.nq], obs[ours.model.nq :])
    for action in rng().uniform(-1, 1, (10, ours.spec.action_size)):
        step = ours.step(action[None], np.ones(1, bool))
        np.testing.assert_allclose(step.obs[0], theirs.step(action)[0], atol=1e-5)


def test_bodies_name_each_observation_once_and_leave_no_trace(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    cheetah, ant = (make_env(name, SimSettings()) for name in ("cheetah", "ant"))
    assert (len(set(cheetah.spec.obs_names)), len(set(ant.spec.obs_names))) == (18, 29)
    assert (cheetah.spec.obs_names[0], ant.spec.obs_names[:3]) == ("rootx", ("x", "y", "z"))
    assert ant.model.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


def test_an_ant_in_contact_replays_exactly_whatever_ran_before():
    used, fresh = (make_env("ant", SimSettings(horizon=100)) for _ in range(2))
    random_episodes(used, 4, rng(1))
    first, second = (random_episodes(env, 4, rng()) for env in (used, fresh))
    assert first.valid.all()
    np.testing.assert_array_equal(first.path, second.path)


def slider(stiffness):
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco><option timestep="0.01" gravity="0 0 0"/><worldbody><body>
          <joint name="s" type="slide" axis="1 0 0" stiffness="{stiffness}"/><geom size=".1"/>
        </body></worldbody><actuator><motor joint="s" ctrlrange="-1 1"/></actuator></mujoco>""")


def test_the_observation_is_never_a_step_behind():
    env = MujocoEnv(slider(0), substeps=1, reset_noise=0, horizon=1)
    env.reset(1, rng())
    env.batch.qvel = 1
    np.testing.assert_allclose(env.step(np.zeros((1, 1)), np.ones(1, bool)).obs, [[0.01, 1]])


@pytest.mark.parametrize("substeps", [1, 5])
def test_a_blow_up_ends_the_episode_and_the_jump_is_no_step(substeps, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = MujocoEnv(slider(1e6), substeps, reset_noise=0.1, horizon=50)
    episodes = random_episodes(env, 3, rng())
    assert tally(episodes)["unstable"] == 3
    assert not episodes.terminated.any()
    # It oscillates ever wider, so MuJoCo's restart at the origin would show as a shrinking.
    assert (episodes.lengths > 0).all()
    growing = np.abs(episodes.next_obs[..., 0]) > np.abs(episodes.obs[..., 0])
    np.testing.assert_array_equal(growing, episodes.valid)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_physics_threads_follow_the_affinity():
    code = """
import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
import numpy; from umrl.envs import make_env; from umrl.settings import SimSettings
env = make_env("cheetah", SimSettings()); env.reset(8, numpy.random.default_rng())
print(env.batch.nthread)"""
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"1"


def test_episodes_keep_their_own_length_and_kind_of_end():
    env = make_env(Counter, SimSettings(horizon=8))
    env.max_parallel = 7  # several waves, the last one short
    episodes = rollout(env, constant(0, 0), (4, 5), rng())
    odd = episodes.path[..., 0, 0] % 2 == 1
    assert 0 < odd.sum() < 20
    np.testing.assert_array_equal(episodes.lengths, np.where(odd, 3, 5))
    np.testing.assert_array_equal(episodes.terminated, odd)
    np.testing.assert_array_equal(np.diff(episodes.path[..., 0]), episodes.valid)


def test_a_nan_observation_drops_only_that_step_of_that_episode(monkeypatch):
    monkeypatch.setattr(Counter, "blow_up_starts", range(300))
    episodes = random_episodes(make_env(Counter, SimSettings(horizon=8)), 20, rng())
    np.testing.assert_array_equal(episodes.unstable, episodes.path[:, 0, 0] < 300)
    assert set(episodes.lengths[episodes.unstable]) == {1}
    assert np.isfinite(episodes.path).all()


def test_both_ends_of_uneven_action_ranges_are_reached():
    env = make_env(Counter, SimSettings(horizon=1))
    low, high = (rollout(env, constant(c, c), (1,), rng()).actions[0, 0] for c in (-1, 1))
    np.testing.assert_allclose([low, high], [[-1.5, 0], [-0.2, 10]], atol=1e-6)


@given(st.floats(-100, 100), st.floats(0.1, 100), st.floats(-3, 3))
def test_a_choice_survives_the_way_to_an_action_and_back(low, width, choice):
    spec = EnvSpec(("x",), (low,), (low + width,), 1)
    back = spec.to_choice(spec.to_action(np.float32([choice])))
    assert back[0] == pytest.approx(np.clip(choice, -1, 1), abs=1e-3)


def test_the_own_reward_travels_only_when_its_channel_is_opened():
    closed, opened = (make_env(Counter, SimSettings(horizon=2), own_reward=o) for o in (0, 1))
    assert random_episodes(closed, 2, rng()).extras == {}
    np.testing.assert_array_equal(random_episodes(opened, 2, rng()).extras["reward"], 1)


@pytest.mark.parametrize(
    ("attribute", "space", "message"),
    [
        ("action_space", MultiDiscrete([2, 2]), "action space is MultiDiscrete.*Box"),
        ("action_space", Box(-np.inf, np.inf, (1,)), "finite"),
        ("action_space", Box(0, 1, (101,)), "101 values, and umrl takes 1 to 100"),
        ("observation_space", Tuple([Text(3)]), r"observation\[0\] is a Text space"),
        ("observation_space", Discrete(10**9), "takes 1 to 1,000"),
        ("observation_space", Box(0, 255, (8, 8, 3), np.uint8), "looks like an image"),
        ("observation_space", Dict(eye=Box(0, 1, (64, 64))), "'eye'.*looks like an image"),
    ],
)
def test_other_spaces_are_refused_before_sampling(attribute, space, message):
    with pytest.raises(UmrlError, match=message):
        make_env(type("Odd", (Walker,), {attribute: space}), SimSettings(horizon=5))


def test_faults_of_an_environment_are_named():
    with pytest.raises(UmrlError, match=r"--sim\.horizon"):
        make_env(Walker, SimSettings())
    single = Walker()
    with pytest.raises(UmrlError, match="one environment twice"):
        random_episodes(make_env(lambda: single, SimSettings(horizon=5)), 2, rng())
    broken = type("Broken", (Walker,), {"fell": lambda self: 1 / 0})
    with pytest.raises(UmrlError, match=r"step failed.*ZeroDivisionError"):
        random_episodes(make_env(broken, SimSettings(horizon=5)), 2, rng())


def test_without_batch_the_gymnasium_path_works_and_the_bodies_say_why_not():
    code = """
import sys; sys.modules["mujoco.batch"] = None
from umrl.cli import main; from umrl.envs import make_env; from umrl.settings import SimSettings
assert make_env("Pendulum-v1", SimSettings()).spec.horizon == 200
main(["train", "ant", "--out", "unused"])"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "need MuJoCo 3.17" in done.stderr
