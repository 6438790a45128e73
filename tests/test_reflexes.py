import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

from umrl.envs import make_env
from umrl.meta.reflexes import Reflexes
from umrl.rl.networks import GaussianPolicy, Normalizer, make_mlp
from umrl.settings import SimSettings
from umrl.spec import EnvSpec


class Swing(gymnasium.Env):
    """A steady push reaches 0.2 at most. Only pushing in time with it gets to the end, at 0.6."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,), np.float64), Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        self.place, self.speed = 0.01, 0.0
        return np.array([self.place, self.speed]), {}

    def step(self, action):
        self.speed += 0.5 * (0.1 * action[0] - self.place)
        self.place += 0.5 * self.speed
        return np.array([self.place, self.speed]), 0.0, bool(self.place > 0.6), False, {}


def test_breeding_finds_the_rhythm_that_ends_the_episode():
    env, rng = make_env(Swing, SimSettings(horizon=40, workers=1)), np.random.default_rng(0)
    reflexes, scale = Reflexes.blank(env.spec), Normalizer(np.zeros(2), np.full(2, 0.1))
    for _ in range(8):
        reflexes, _ = reflexes.breed(env, scale, rng)
    assert reflexes.episodes.terminated[-1]
    assert reflexes.weights[-1, 1, 0] > 0  # it pushes the way that it moves
    high, low = reflexes.episodes.path[[0, 2], :, 0].mean(1)
    assert high > 0.02 > -0.02 > low


def test_a_network_carries_a_reflex_exactly():
    rng, spec = np.random.default_rng(0), EnvSpec(("x", "y", "z"), (-1, -1), (1, 1), 5)
    reflexes = Reflexes.blank(spec)
    reflexes.weights[:] = rng.normal(size=reflexes.weights.shape)
    like, inputs = GaussianPolicy(make_mlp(rng, 7, 8, 2), np.zeros(2)), rng.normal(size=(9, 7))
    expected = inputs[:, :3] @ reflexes.weights[4, :3] + reflexes.weights[4, 3]
    assert np.asarray(reflexes.policy(4, like).mean(inputs)) == pytest.approx(expected, abs=1e-4)
