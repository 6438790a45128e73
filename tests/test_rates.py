"""Bodies that observe a speed, and not the position that it changes."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import umrl
from umrl.discovery.measures import calibrate
from umrl.envs import make_env
from umrl.envs.rollout import random_episodes
from umrl.settings import SimSettings


class Sledge(gymnasium.Env):
    """It sees its speed on rough ground, a sprung lever and that one's speed, its last action, a
    bump that is mostly nothing, and a drift."""

    observation_space = Box(-np.inf, np.inf, (6,), np.float64)
    action_space = Box(-1, 1, (2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.zeros(6)
        return self.obs, {}

    def step(self, action):
        speed, lever, swing, _, _, drift = self.obs
        rough, gust = self.np_random.normal(size=2)
        speed = 0.7 * speed + 0.3 * action[0] + 0.05 * rough
        later = 0.5 * swing - lever + action[1]
        lever += 0.1 * (swing + later)
        self.obs = np.array([speed, lever, later, action[0], max(0, rough - 1), drift + gust])
        return self.obs, 0.0, False, False, {}


def rates_of(env, features=None):
    env = make_env(env, SimSettings(horizon=200))
    random = random_episodes(env, 16, np.random.default_rng(0))
    calibration = calibrate(random, features or tuple(range(env.spec.obs_size)))
    return np.flatnonzero(calibration.rates).tolist()


@pytest.mark.parametrize(
    ("env", "rates"),
    [(Sledge, [0]), ("Ant-v5", [13, 14]), ("Hopper-v5", [5]), ("Reacher-v5", []), ("cheetah", [])],
)
def test_only_speeds_without_a_position_are_rates(env, rates):
    assert rates_of(env) == rates


def test_a_rate_must_be_among_the_features():
    assert rates_of(Sledge, (1, 2)) == []


def test_it_practises_a_rate_and_holds_any_speed(tmp_path):
    budgets = {"discovery_steps": 60_000, "meta_steps": 30_000, "sim": {"horizon": 100}}
    learner = umrl.train(Sledge, out=tmp_path, preset="smoke", progress=False, **budgets)
    assert learner.core.view.family.practised() == [0]
    env = Sledge()
    for goal in (-0.6, 0.3):
        policy = learner.adapt(lambda o, a, n, goal=goal: -abs(n[0] - goal), episodes=2).policy
        path = [env.reset(seed=0)[0]]
        for _ in range(100):
            path.append(env.step(policy(path[-1]))[0])
        assert np.mean(path[20:], 0)[0] == pytest.approx(goal, abs=0.12)
