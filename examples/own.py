"""A task family, a discovery method and a meta-learner, each as small as it can be."""

from dataclasses import dataclass
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from umrl.envs.rollout import random_episodes, tally
from umrl.interfaces import Discovered

KEPT = 64


class Goals(eqx.Module):
    """A task family: bring the first two observations to one of these goals."""

    invented: ClassVar[bool] = True
    goals: Any

    def sample(self, rng, count):
        return rng.choice(self.goals, count)

    def label(self, task, episodes):
        distance = jnp.linalg.norm(episodes.next_obs[..., :2] - task, axis=-1)
        return -distance, jnp.zeros(distance.shape, bool)  # rewards, and endings


def corners(spec):
    """For --tasks."""
    return Goals(np.float32([[0.4, 0.4], [0.4, -0.4], [-0.4, 0.4], [-0.4, -0.4]]))


@dataclass
class Wander:
    """For --discover: where random episodes end become the goals."""

    spec: Any
    features: tuple

    def init(self, rng):
        return np.zeros((KEPT, 2), np.float32)

    def advance(self, state, env, index, rng):
        episodes = random_episodes(env, KEPT, rng)
        return np.asarray(episodes.path)[:, -1, :2], tally(episodes)

    def converged(self, history):
        return len(history) > 0

    def discovered(self, state):
        return Discovered(Goals(state))


class Bandit(eqx.Module):
    """A learner: hold each of some choices for an episode, then keep the one that paid most."""

    episodes_per_update: ClassVar[int] = 1
    choices: Any

    def start(self, rng):
        return np.full(len(self.choices), np.nan, np.float32)  # the return of each

    def pick(self, returns, explore):
        return jnp.nan_to_num(returns, nan=np.inf if explore else -np.inf).argmax()

    def act(self, state, obs, noise, step):
        return jnp.broadcast_to(self.choices[self.pick(state, step is not None)], noise.shape)

    def update(self, state, episodes, rewards):
        return jnp.asarray(state).at[self.pick(state, True)].set(rewards.sum())


@dataclass
class Holds:
    """For --meta: find, for a few tasks, the mean choice of the random episode that pays most."""

    spec: Any
    discovered: Discovered

    def init(self, rng):
        return np.zeros((8, self.spec.action_size), np.float32)

    def advance(self, state, env, index, rng):
        episodes, family = random_episodes(env, 256, rng), self.discovered.tasks
        labels = [family.label(task, episodes)[0] for task in family.sample(rng, len(state))]
        best = (np.array(labels) * episodes.valid).sum(-1).argmax(1)
        return np.asarray(episodes.choices)[best].mean(1), tally(episodes)

    def converged(self, history):
        return len(history) > 0

    def learner(self, state):
        return Bandit(state)
