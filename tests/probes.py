"""Small environments with known answers, and helpers that several test files share."""

import os
from pathlib import Path
from typing import ClassVar
from unittest.mock import patch

import gymnasium
import imageio_ffmpeg
import numpy as np
from gymnasium.spaces import Box
from safetensors.numpy import load_file

from umrl.envs import make_env
from umrl.experiments.methods import make_discovery
from umrl.interfaces import Episodes
from umrl.presets import resolve
from umrl.spec import EnvSpec


class Walker(gymnasium.Env):
    """A plain, unregistered point mass. Its own reward is for being at (0.5, 0)."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(np.array([-0.1, -0.2]), np.array([0.1, 0.2]), dtype=np.float64)
    offset = 0.0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-0.01, 0.01, 2)
        return self.position + self.offset, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.position = self.position + action
        return self.position + self.offset, self.reward(), self.fell(), False, {}

    def reward(self):
        return -np.linalg.norm(self.position - [0.5, 0])

    def fell(self):
        return False


class NanRewardWalker(Walker):
    def reward(self):
        return np.nan


class FarWalker(Walker):
    offset = 1000.0


class Cliff(Walker):
    def fell(self):
        return bool(self.position[1] < -0.4)


class Dial(gymnasium.Env):
    """A sluggish point mass, and a dial that the third action sets at once."""

    observation_space = Box(-np.inf, np.inf, (3,), np.float64)
    action_space = Box(-1, 1, (3,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.normal(0, 1, 2)
        return np.array([*self.position, 0]), {}

    def step(self, action):
        self.position = self.position + 0.01 * action[:2]
        return np.array([*self.position, action[2]]), 0.0, False, False, {}


class Counter(gymnasium.Env):
    """Counts up from a random start. An odd start terminates after 3 steps; an even one is
    truncated after 5."""

    observation_space = Box(0, 1e6, (1,))
    action_space = Box(np.float32([-1.5, 0]), np.float32([-0.2, 10]))
    blow_up_starts: ClassVar = range(0)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.start = self.count = int(self.np_random.integers(1000))
        return np.float32([self.count]), {}

    def step(self, action):
        self.count += 1
        steps = self.count - self.start
        obs = np.nan if steps == 2 and self.start in self.blow_up_starts else self.count
        return np.float32([obs]), 1.0, steps == 3 and self.start % 2 == 1, steps == 5, {}


def discover(env, rounds, **given):
    usual = {"preset": "smoke", "discover": "diayn", "discriminator.learning_rate": 3e-3}
    settings = resolve("any", usual | given)
    env = make_env(env, settings.sim)
    trainer, rng = make_discovery(settings, env.spec), np.random.default_rng(0)
    state, history = trainer.init(rng), []
    for index in range(rounds):
        state, metrics = trainer.advance(state, env, index, rng)
        history.append(metrics)
    return trainer.discovered(state), history


def episodes_of(lengths, horizon, obs_size=2, seed=0, terminated=False):
    """Random episodes whose real steps do not depend on how far they are padded."""
    spec = EnvSpec(tuple("abcdef"[:obs_size]), (-1.0,), (1.0,), horizon)
    episodes, rewards = Episodes.blank(spec, len(lengths)), np.zeros((len(lengths), horizon), "f4")
    rng = np.random.default_rng(seed)
    for i, length in enumerate(lengths):
        episodes.path[i, : length + 1] = rng.normal(size=(length + 1, obs_size))
        episodes.path[i, length:] = episodes.path[i, length]
        episodes.choices[i, :length] = rng.normal(size=(length, 1))
        episodes.valid[i, :length] = True
        rewards[i, :length] = rng.normal(size=length)
    episodes.terminated[:] = terminated
    return spec, episodes, rewards


def reach(obs, action, next_obs):
    return -np.hypot(next_obs[0] - 0.4, next_obs[1] + 0.3)


def play(agent, reward=reach, explore=True, steps=100):
    """One episode on point, in a loop of the user's own."""
    obs = np.zeros(2)
    for t in range(steps):
        action = agent.act(obs, explore=explore)
        next_obs = np.clip(obs + action, -1, 1)
        agent.observe(next_obs, reward(obs, action, next_obs), False, t == steps - 1)
        obs = next_obs
    return obs


def assert_same_weights(first, second, stages=("discovery", "meta")):
    for stage in stages:
        a, b = (load_file(Path(run, stage, "checkpoint.safetensors")) for run in (first, second))
        assert a.keys() == b.keys()
        for name in a:
            np.testing.assert_array_equal(a[name], b[name], err_msg=name)


def frames(path):
    with patch.dict(os.environ, IMAGEIO_FFMPEG_NO_PREVENT_SIGINT="1"):  # which would fork
        _, *pictures = imageio_ffmpeg.read_frames(path)
    return np.array([np.frombuffer(picture, np.uint8) for picture in pictures], float)


def snapshot(folder):
    paths = (p for p in Path(folder).rglob("*") if p.is_file() and p.name != ".lock")
    return {str(p.relative_to(folder)): p.read_bytes() for p in paths}
