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


def calibration_of(env, features=None):
    env = make_env(env, SimSettings(horizon=200))
    random = random_episodes(env, 16, np.random.default_rng(0))
    return calibrate(random, features or tuple(range(env.spec.obs_size)))


@pytest.mark.parametrize(
    ("env", "rates"),
    [(Sledge, [0]), ("Ant-v5", [13, 14]), ("Hopper-v5", [5]), ("Reacher-v5", []), ("cheetah", [])],
)
def test_only_speeds_without_a_position_are_rates(env, rates):
    calibration = calibration_of(env)
    assert np.flatnonzero(calibration.rates).tolist() == rates
    assert calibration.topples == (env == "Hopper-v5")


def test_a_rate_must_be_among_the_features():
    assert not calibration_of(Sledge, (1, 2)).rates.any()


def test_it_practises_a_rate_and_goes_either_way(tmp_path):
    budgets = {"discovery_steps": 60_000, "meta_steps": 30_000, "sim": {"horizon": 100}}
    learner = umrl.train(Sledge, out=tmp_path, preset="smoke", progress=False, **budgets)
    assert learner.core.view.family.practised() == [0]
    env = Sledge()
    for way in (-1, 1):
        policy = learner.adapt(lambda o, a, n, way=way: way * (o[0] + n[0]), episodes=1).policy
        path = [env.reset(seed=0)[0]]
        for _ in range(100):
            path.append(env.step(policy(path[-1]))[0])
        assert way * np.mean(path[20:], 0)[0] > 0.8  # of a top speed of 1
