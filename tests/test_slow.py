import jax
import numpy as np
import pytest
from gymnasium.spaces import Box
from probes import Cliff, Dial, Walker, episodes_of

import umrl
from umrl.discovery.measures import calibrate
from umrl.discovery.targets import Targets
from umrl.envs import make_env
from umrl.envs.rollout import random_episodes
from umrl.interfaces import Wish
from umrl.rl.noise import find_noise
from umrl.rl.ppo import Steps, estimate_advantages
from umrl.rl.practice import draw_plans
from umrl.settings import PpoSettings, SimSettings


def targets(effort=0.0, poise=0.0, **changes):
    """x has a unit of 0.1 and is slow; y has a unit of 1 and is not."""
    values = {
        "unit": [0.1, 1],
        "gain": [0.5, 1],
        "centre": [0, 0, 0, 0],
        "span": [10, 2, 0.4, 5],
        "slowness": [40, 1],
        "chance": [0.4, 0.2, 0.4, 0],
        "posture": [0, 0],
        "rates": [0, 0],
        "topples": 0,
    } | changes
    return Targets(**{k: np.float32(v) for k, v in values.items()}, effort=effort, poise=poise)


def wish(signal, target, slope=0):
    return Wish(np.array([signal]), np.array([target]), np.array([slope]))


def test_rewards_match_worked_values():
    family = targets(effort=0.3, poise=0.02)
    _, episodes, _ = episodes_of([1], 1)
    episodes.path[0], episodes.choices[0] = [[0, 0], [0.1, 3]], 2  # a choice of 2 acts as 1

    def reward(*asked):
        return family.label(family.aim(wish(*asked)), episodes)[0][0, 0]

    # It moved x by 1 unit, and y to 3 units from the start.
    assert reward(2, 0.3) == pytest.approx((3 - 2 - 0.3) / (1 + 3 / 4) - 0.06, abs=1e-6)
    # A goal 0.4 away wants half of that, 2 units; a far one wants the top speed, 4.
    assert reward(0, 0.4) == pytest.approx((0.7 * 2 - 1 - 0.3) / (1 + 2 / 4) - 0.06, abs=1e-6)
    assert reward(0, 9) == pytest.approx((0.7 * 4 - 3 - 0.3) / (1 + 4 / 4) - 0.06, abs=1e-6)
    assert reward(1, 2) == pytest.approx((0.7 * 2 - 1 - 0.3) / (1 + 2 / 4))
    assert family.aim(wish(2, 0, slope=-7)).tolist() == pytest.approx([0, 0, 1, 0, 0, 0, -0.4, 0])


def test_a_rate_is_its_own_step_and_is_aimed_at_alone():
    _, episodes, _ = episodes_of([1], 1)
    episodes.path[0] = [[0.7, 0], [0.1, 3]]
    for topples, cost in ((0, 0.06), (1, 0)):
        family = targets(poise=0.02, rates=[1, 0], gain=[1, 1], topples=topples)
        # A speed of 0.3 is 3 units, of which it has 1, whatever it had before.
        reward = family.label(family.aim(wish(0, 0.3)), episodes)[0][0, 0]
        assert reward == pytest.approx((0.7 * 3 - 2) / (1 + 3 / 4) - cost, abs=1e-6)
    mixed = Wish(np.array([1, 0, 2]), np.array([5, 0.3, 7]), np.zeros(3))
    np.testing.assert_array_equal(family.aim(mixed), family.aim(wish(0, 0.3)))
    np.testing.assert_array_equal(family.aim(wish(2, 7, slope=1)), family.aim(wish(0, 0)))


def test_tasks_follow_their_chances_and_change_within_episodes():
    rng = np.random.default_rng(0)
    plans = draw_plans(targets(), rng, 2000, 100, PpoSettings())
    np.testing.assert_allclose(plans[:, 0, :4].mean(0), [0.4, 0.2, 0.4, 0], atol=0.03)
    assert (np.abs(plans[..., 4:]) <= targets().span).all()
    changed = (plans[:, 1:] != plans[:, :-1]).any(-1)
    assert not changed[:100].any()
    assert 0.45 < changed[100:].mean() < 0.55


def test_advantages_bootstrap_at_a_change_of_task_and_a_time_limit_but_not_at_an_ending():
    true, values = np.ones((2, 3), bool), np.full((2, 3), 2.0)
    ended, linked = np.array([[0, 0, 0], [0, 0, 1]], bool), np.array([[0, 1, 0], [1, 1, 0]], bool)
    steps = Steps(None, None, None, np.ones((2, 3)), true, ended, linked)
    # Each error is 1 + 0.9 x 10 - 2 = 8, or 1 - 2 at the ending; the trace decays by 0.45.
    expected = [[8, 8 + 0.45 * 8, 8], [8 + 0.45 * 7.55, 7.55, -1]]
    found = estimate_advantages(steps, values, 5 * values, 0.9, 0.5)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_twitchy_body_gets_less_noise():
    class Twitchy(Walker):
        def step(self, action):
            return super().step((1.5 * action).clip(action * 0 - 0.05, 0.05))

    def noise(factory):
        env, rng = make_env(factory, SimSettings(horizon=50)), np.random.default_rng(0)
        return find_noise(env, random_episodes(env, 40, rng), rng)[0]

    assert noise(Walker) == pytest.approx(2 / 3 / np.sqrt(3), rel=0.1)
    assert noise(Twitchy) == 0.2


class Distracted(Dial):
    """Its position starts at the origin. It also sees a drift that it cannot move, and a clock."""

    observation_space = Box(-np.inf, np.inf, (6,), np.float64)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.others = np.zeros(2), np.array([0.0, 0.0, 7.0])
        return np.array([0, 0, 0, *self.others]), {}

    def step(self, action):
        self.others = self.others + np.array([self.np_random.normal(), 1, 0])
        obs, *rest = super().step(action)
        return np.array([*obs, *self.others]), *rest


def discover(env, out, **given):
    given |= {"preset": "smoke", "sim": {"horizon": 40}, "meta_steps": 1, "progress": False}
    learner = umrl.train(env, out=out, **given)
    return learner.run.discovered(), learner.run.folder.discovery.history()


def test_practice_goes_to_what_is_slow_and_can_be_moved(tmp_path):
    found, _ = discover(Distracted, tmp_path, discovery_steps=70_000)
    position, dial, drift, clock, constant = np.add.reduceat(
        found.tasks.chance.reshape(2, 6).sum(0), [0, 2, 3, 4, 5]
    )
    assert position > 0.9
    assert dial > 0 == drift == clock == constant
    assert found.experience.path[:, -1, :2].std() > 0.055  # random actions: 0.037
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(found.skills))


class Shelf(Walker):
    """It also sees an object that starts anywhere and only trembles."""

    observation_space = Box(-np.inf, np.inf, (3,), np.float64)

    def reset(self, seed=None, options=None):
        obs, _ = super().reset(seed=seed)
        self.thing = self.np_random.uniform(-1, 1)
        return np.append(obs, self.thing), {}

    def step(self, action):
        obs, *rest = super().step(action)
        return np.append(obs, self.thing + 1e-5 * self.np_random.normal()), *rest


def test_an_object_out_of_reach_gets_no_practice_unless_it_is_asked_for():
    env = make_env(Shelf, SimSettings(horizon=40))
    random = random_episodes(env, 20, np.random.default_rng(0))
    assert calibrate(random, (0, 1, 2)).usable.tolist() == [True, True, False]
    assert calibrate(random, (2,)).usable.tolist() == [False, False, True]


def test_skills_do_not_learn_to_fall(tmp_path):
    found, history = discover(Cliff, tmp_path, discovery_steps=50_000, features=["obs_0"])
    assert not found.tasks.chance[[1, 3]].any()
    lengths = [row["env_steps"] / row["episodes"] for row in history]
    assert lengths[0] < 32 < 38 < np.mean(lengths[-3:])


def test_an_environment_that_ignores_its_actions_is_refused(tmp_path):
    class Deaf(Walker):
        def step(self, action):
            return super().step(0 * action)

    with pytest.raises(umrl.UmrlError, match="change none of the observations"):
        discover(Deaf, tmp_path)


def test_an_anchored_goal_moves_with_the_observation_that_it_is_measured_from():
    family, obs = targets(), np.float32([[0, 0.3], [1, 0.7]])
    anchored = family.aim(wish(0, 0.1)._replace(anchors=np.array([1])))
    for row, goal in zip(obs, [0.4, 0.8], strict=True):
        expected = family.cue(family.aim(wish(0, goal)), row)
        np.testing.assert_allclose(family.cue(anchored, row), expected, rtol=1e-5)
