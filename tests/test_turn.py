"""Facing any way, with skills that only know how to keep facing forward."""

from dataclasses import replace

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.spaces import Box
from scipy.spatial.transform import Rotation

import umrl
from umrl.meta.turn import Turn, find_heading
from umrl.rl.rotations import find_quaternions, yaw_of

SIZE, STEPS = 22, 100
QUATERNION, VELOCITY = slice(2, 6), [7, 6]


def about_z(angle):
    return Rotation.from_rotvec(np.multiply.outer(angle, [0, 0, 1]))


def quaternion(rotation):
    return rotation.as_quat(canonical=True, scalar_first=True)


def wrapped(angle):
    return np.angle(np.exp(1j * angle))


class Puck(gymnasium.Env):
    """It slides and spins. Constants make it a large body, and it gives its y speed before x."""

    observation_space = Box(-np.inf, np.inf, (SIZE,), np.float64)
    action_space = Box(-1, 1, (3,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.yaw = np.zeros(2), 0.0
        return self.step(np.zeros(3))[0], {}

    def step(self, action):
        velocity = action[:2] + self.np_random.normal(0, 0.3, 2)
        self.place = self.place + 0.01 * velocity
        self.yaw += 0.2 * action[2] + self.np_random.normal(0, 0.05)
        spin = np.cos(self.yaw / 2), 0, 0, np.sin(self.yaw / 2)
        return np.r_[self.place, spin, velocity[::-1], [0.3] * (SIZE - 8)], 0.0, False, False, {}


@pytest.fixture(scope="module")
def learner(tmp_path_factory):
    """Its one skill, set by hand, spins against the quaternion's z."""
    given = {"features": ["obs_0", "obs_1"], "preset": "smoke", "sim": {"horizon": STEPS}}
    learner = umrl.train(Puck, out=tmp_path_factory.mktemp("puck"), progress=False, **given)
    core = learner.core
    network, normalizer = jax.tree.map(np.zeros_like, core.policy.mean), core.view.normalizer
    first, middle, last = network.weights
    first[5, 0], network.biases[0][0] = normalizer.std[5], normalizer.mean[5] + 1
    middle[0, 0], last[0, 2], network.biases[2][2] = 1, -2, 2
    learner.core = replace(core, policy=replace(core.policy, mean=network))
    return learner


def facing(heading):
    return lambda obs, action, next_obs: np.cos(yaw_of(next_obs[QUATERNION]) - heading)


@pytest.mark.parametrize("heading", [-2.9, 1.8])
def test_it_faces_where_its_skills_have_never_turned(learner, heading):
    result = learner.adapt(facing(heading), episodes=3)
    route = result.policy.state.route
    assert route.leads
    assert route.best_turn.picking.argmax(0).tolist() == [2, 3, 4, 5, *VELOCITY]
    assert result.returns[0] < 0
    assert result.policy_return > 0.75 * STEPS


def test_fine_tuning_and_saved_files_keep_to_the_turn(learner, tmp_path):
    result = learner.adapt(facing(2.5), episodes=40, out=tmp_path / "result")
    assert result.returns[30:].min() > 0.6 * STEPS
    obs = np.zeros((2, SIZE), np.float32)
    obs[:, QUATERNION] = quaternion(about_z([2.0, 3.0]))
    assert np.sign(umrl.load_result(tmp_path / "result").policy(obs)[:, 2]).tolist() == [1, -1]
    assert umrl.export(result, tmp_path / "policy.onnx")["largest_error"] < 1e-4


def test_a_reward_of_something_else_takes_no_turn(learner):
    result = learner.adapt(lambda obs, action, next_obs: -abs(next_obs[0] - 0.5), episodes=3)
    assert not result.policy.state.route.turns


@pytest.mark.parametrize("seed", range(5))
def test_the_skills_are_shown_a_turned_world_at_most_a_radian_off_course(seed):
    rng = np.random.default_rng(seed)
    (home, heading), yaws = rng.uniform(-3, 3, 2), rng.uniform(-np.pi, np.pi, 50)
    pose = about_z(yaws) * Rotation.from_rotvec(rng.normal(0, 0.3, (50, 3)) * [1, 1, 0])
    obs, task, walk = rng.normal(size=(50, SIZE)), rng.normal(size=4), rng.normal(size=4)
    obs[:, QUATERNION] = quaternion(pose) * rng.choice([-1, 1], (50, 1))
    halves = (quaternion(about_z(angle))[[0, 3]] for angle in (home, heading))
    turn = Turn(np.eye(SIZE)[:, np.r_[QUATERNION, VELOCITY]], *halves, walk)

    off = wrapped(yaws - heading).clip(-1, 1)
    change, expected = about_z(home + off - yaws), obs.copy()
    # Of a rotation's two quaternions, the skills know the one on the side of their own.
    turned = quaternion(change * pose)
    expected[:, QUATERNION] = turned * np.sign(turned @ quaternion(about_z(home)))[:, None]
    expected[:, VELOCITY] = change.apply(np.pad(obs[:, VELOCITY], [(0, 0), (0, 1)]))[:, :2]
    tasks, shown = turn.shown(task, obs, True)
    np.testing.assert_allclose(shown, expected, atol=1e-5)
    share = np.abs(np.sin(off / 2) / np.sin(0.5))
    np.testing.assert_allclose(tasks, task + share[:, None] * walk, atol=1e-5)
    for idle, active in ((turn, False), (Turn.blank(SIZE, 4), True)):
        tasks, shown = idle.shown(task, obs, active)
        np.testing.assert_allclose(shown, obs, rtol=1e-6)
        np.testing.assert_allclose(tasks, np.tile(task, (50, 1)), rtol=1e-6)


@pytest.mark.parametrize("shape", [np.cos, lambda off: 50 - 1000 * abs(off), lambda off: -(off**2)])
@pytest.mark.parametrize("heading", [-3.1, 0.7])
def test_the_best_yaw_is_found_whatever_the_rewards_shape(shape, heading):
    yaws = wrapped(heading + np.random.default_rng(0).uniform(-2, 0.3, 200))
    assert find_heading(yaws, shape(wrapped(yaws - heading))) == pytest.approx(heading, abs=0.02)


def test_rewards_that_the_yaw_does_not_explain_have_no_best_yaw():
    yaws, noise = np.random.default_rng(0).normal(size=(2, 200))
    assert find_heading(yaws, noise) is None
    assert find_heading(yaws, 0 * noise) is None


def test_quaternions_are_found_and_read_as_scipy_reads_them():
    poses = Rotation.random(20, rng=0)
    obs = np.random.default_rng(0).normal(size=(20, 9))
    obs[:, QUATERNION] = quaternion(poses)
    assert find_quaternions(obs) == [QUATERNION]
    np.testing.assert_allclose(yaw_of(obs[:, QUATERNION]), poses.as_euler("ZYX")[:, 0])
