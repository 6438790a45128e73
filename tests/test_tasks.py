from dataclasses import replace

import gymnasium
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import episodes_of

from umrl import UmrlError
from umrl.envs import make_env
from umrl.envs.rollout import random_episodes
from umrl.interfaces import Episodes
from umrl.settings import SimSettings
from umrl.spec import EnvSpec
from umrl.tasks.designed import make_family
from umrl.tasks.labels import cut, label_each, label_pool
from umrl.tasks.user import UserTask

PLANE = EnvSpec(("x", "y"), (-1, -1), (1, 1), 1)


def along(*points, action=(0.0, 0.0)):
    """One episode through these points."""
    episodes = Episodes.blank(replace(PLANE, horizon=len(points) - 1), 1)
    episodes.path[0], episodes.actions[:], episodes.valid[:] = points, action, True
    return episodes


@pytest.mark.parametrize(
    ("env", "name", "task", "reward"),
    [
        ("point", "goal", [0.4, 0.6], -0.5),
        ("cheetah", "velocity", [0.5], -1.5 - 0.05 * 1.25),
        ("cheetah", "direction", [-1.0], -2 - 0.05 * 1.25),
        ("ant", "goal", [1.0, -1.0], -2.1 - 0.005 * 1.25),
        ("ant", "direction", [0.6, 0.8], 4.4 - 0.05 * 1.25),
    ],
)
def test_rewards_match_worked_values(env, name, task, reward):
    step = along([0, 0], [0.1, 0.2], action=[1, -0.5])
    _, rewards = label_pool(make_family(env, name), np.float32([task]), step)
    assert rewards.item() == pytest.approx(reward, abs=1e-5)


@pytest.mark.parametrize(
    ("env", "name", "per_step"),
    [("point", "goal", -0.3826), ("cheetah", "velocity:3", -1.5), ("ant", "goal:15", -15)],
)
def test_standing_still_costs_the_mean_distance_to_a_task(env, name, per_step):
    family = make_family(env, name)
    tasks = family.sample(np.random.default_rng(0), 20_000)
    rewards = label_pool(family, tasks, along([0, 0], [0, 0]))[1]
    assert rewards.mean() == pytest.approx(per_step, rel=0.02)


def test_each_task_ends_a_shared_episode_at_its_own_goal():
    pool = along([0, 0], [0.1, 0], [0.2, 0], [0.3, 0])
    tasks = np.float32([[0.205, 0], [0.2, 0.02]])
    episodes, rewards = label_pool(make_family("point", "goal"), tasks, pool)
    assert episodes.lengths.tolist() == [[2], [3]]
    assert episodes.terminated.tolist() == [[True], [False]]
    np.testing.assert_allclose(rewards[0, 0], [-0.105, -0.005, 0], atol=1e-6)
    np.testing.assert_allclose(episodes.path[:, 0, -1, 0], [0.2, 0.3])
    copies = jax.tree.map(lambda x: np.stack([x, x]), pool)
    np.testing.assert_allclose(label_each(make_family("point", "goal"), tasks, copies)[1], rewards)


@given(st.integers(0, 6), st.lists(st.booleans(), min_size=6, max_size=6))
def test_cutting_keeps_the_steps_up_to_the_first_ending(length, ended):
    _, episodes, rewards = episodes_of([length], 6)
    episodes, kept = cut(episodes, rewards, np.array([ended]))
    expected = ended.index(True) + 1 if any(ended[:length]) else length
    assert (episodes.lengths[0], episodes.terminated[0]) == (expected, any(ended[:length]))
    assert kept.sum() == pytest.approx(rewards[0, :expected].sum(), abs=1e-5)


def test_a_user_function_sees_names_and_nothing_after_its_ending():
    seen = []

    def reward(obs, action, next_obs):
        seen.append((obs["x"], next_obs[0], (next_obs - obs).sum()))
        obs[:] = 99
        return obs.copy()["y"]

    task = UserTask(PLANE, reward, ends=lambda obs, action, next_obs: next_obs["x"] == 2)
    episodes, rewards = task(along([0, 0], [1, 0], [2, 0], [3, 0]))
    assert seen == [(0, 1, 1), (1, 2, 1)]
    assert rewards.tolist() == [[99, 99, 0]]
    assert episodes.path[0, :, 0].tolist() == [0, 1, 2, 2]
    assert episodes.terminated[0]


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (lambda o, a, n: 1 / 0, "raised ZeroDivisionError"),
        (lambda o: 0, r"\(obs, action, next_obs\)"),
        (lambda o, a, n: np.nan, "returned nan"),
        (lambda o, a, n: -np.inf, "returned -inf"),
        (lambda o, a, n: n, r"array of shape \(2,\)"),
        (lambda o, a, n: [1, [2]], "array of shape"),
        (lambda o, a, n: None, "returned None"),
        (lambda o, a, n: "1.0", "returned '1.0'"),
        (lambda o, a, n: n["z"], "unknown observation 'z'; choose from: x, y"),
    ],
)
def test_a_bad_reward_is_named(reward, message):
    with pytest.raises(UmrlError, match=message):
        UserTask(PLANE, reward)(along([0, 0], [1, 0]))


@pytest.mark.parametrize("value", [True, 1, np.float32(1), np.array(1.0), jax.numpy.array(1)])
def test_any_kind_of_number_is_a_reward(value):
    assert UserTask(PLANE, lambda o, a, n: value)(along([0, 0], [1, 0]))[1] == 1


@pytest.mark.parametrize("name", ["gaol", "goal:", "goal:-1", "goal:nan", "goal:x", "direction:2"])
def test_a_bad_family_is_refused(name):
    with pytest.raises(UmrlError, match=name.partition(":")[0]):
        make_family("ant", name)


def test_the_thesis_reward_matches_gymnasiums_contact_cost_and_ends_on_a_fall():
    family, rng = make_family("ant", "thesis-goal:15"), np.random.default_rng(0)
    env = make_env("ant", SimSettings(horizon=100), extras=family.extras)
    episodes = random_episodes(env, 1, rng)
    rewards, ended = family.label(np.float32([1, -2]), episodes)

    peer = gymnasium.make("Ant-v5", exclude_current_positions_from_observation=False).unwrapped
    peer.model.opt.integrator = env.model.opt.integrator
    peer.reset(seed=0)
    costs = []
    for t, (obs, action) in enumerate(zip(episodes.obs[0], episodes.actions[0], strict=True)):
        peer.set_state(obs[:15].astype(float), obs[15:].astype(float))
        after, _, fell, _, info = peer.step(action)
        costs.append(info["reward_contact"])
        expected = 4.05 - np.abs(after[:2] - [1, -2]).sum() - 0.005 * action @ action + costs[-1]
        assert rewards[0, t] == pytest.approx(expected, abs=1e-4)
        assert ended[0, t] == fell
    assert min(costs) < -2e-3
    assert 0 < ended.sum() < 100
