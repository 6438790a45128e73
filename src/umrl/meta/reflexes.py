"""Linear policies, each bred to keep one observation high or low, and one to end the episode.

PPO's discount hides a rhythm that loses at first, such as a swimmer's stroke or rocking a car out
of a valley. Random search scores whole episodes, and with few weights it finds them (Mania et al.,
2018). Every episode competes for every place.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from umrl.envs.rollout import Env, rollout
from umrl.interfaces import Array, Episodes
from umrl.rl.networks import GaussianPolicy, Mlp, Normalizer
from umrl.spec import EnvSpec

MOST_WEIGHTS = 64
LONGEST = 300  # steps of an episode
CHILDREN = 2  # of each reflex in a generation, of which some are drawn afresh


def is_small(spec: EnvSpec) -> bool:
    return spec.obs_size * spec.action_size <= MOST_WEIGHTS


class Reflexes(NamedTuple):
    """None at all if the policy would have too many weights."""

    weights: Array  # [2 O + 1, O + 1, A], on the normalised observation and a constant
    scores: Array
    episodes: Episodes  # the latest of each, for any reward to label

    @staticmethod
    def blank(spec: EnvSpec) -> Reflexes:
        size = spec.obs_size
        count = (2 * size + 1) * is_small(spec)
        weights = np.zeros((count, size + 1, spec.action_size), np.float32)
        episodes = Episodes.blank(replace(spec, horizon=min(spec.horizon, LONGEST)), count)
        return Reflexes(weights, np.full(count, -np.inf, np.float32), episodes)

    def breed(
        self, env: Env, normalizer: Normalizer, rng: np.random.Generator
    ) -> tuple[Reflexes, Episodes]:
        """One generation, and its episodes.

        The best of many is often just the luckiest, so it must beat the holder twice. A holder
        that has no challenger runs again instead.
        """

        def run(weights: Array) -> tuple[Episodes, np.ndarray]:
            actor, steps = Partial(_act, weights, normalizer), self.episodes.valid.shape[1]
            episodes = jax.device_get(rollout(env, actor, (len(weights),), rng, False, steps))
            return episodes, _scores(episodes, normalizer)

        children = self._children(rng)
        heats, scores = run(children)
        first = scores.max(0)
        challenged = first > self.scores
        finalists = _choose(challenged, children[scores.argmax(0)], self.weights)
        finals, scores = run(finalists)
        second = scores.diagonal()
        scores = np.where(challenged, np.minimum(first, second), (self.scores + second) / 2)
        latest = Reflexes(finalists, scores.astype(np.float32), finals._replace(extras={}))
        kept = jax.tree.map(partial(_choose, ~challenged | (scores > self.scores)), latest, self)
        return kept, jax.tree.map(lambda *x: np.concatenate(x), heats, finals)

    def _children(self, rng: np.random.Generator) -> np.ndarray:
        parents = np.tile(self.weights, (CHILDREN, 1, 1))
        fresh = np.tile(np.isinf(self.scores), CHILDREN) | (rng.random(len(parents)) < 0.4)
        change = np.exp(rng.uniform(np.log(0.3), np.log(3), (len(parents), 1, 1)))
        noise = change * rng.standard_normal(parents.shape) / np.sqrt(parents.shape[1])
        noise[:, -1] *= 0.3  # a constant push only leans on something
        # Steady rhythms mostly need gains that saturate the actuators.
        return _choose(fresh, 4 * noise, parents + noise).astype(np.float32)

    def policy(self, index: int, like: GaussianPolicy) -> GaussianPolicy:
        """In a network whose first inputs are the normalised observation.

        A few ReLUs carry the choices, shifted so that they stay on. The others fall silent.
        """
        (first, middle, last), biases = jax.tree.map(
            np.array, (like.mean.weights, like.mean.biases)
        )
        linear, actions, shift = self.weights[index], last.shape[1], 16
        first[:, :actions], middle[:, :actions] = 0, np.eye(len(middle), actions)
        first[: len(linear) - 1, :actions], last[:] = linear[:-1], np.eye(*last.shape)
        biases[0][:actions], biases[1][:actions], biases[2][:] = linear[-1] + shift, 0, -shift
        return GaussianPolicy(Mlp([first, middle, last], biases, False), like.log_std)


def _choose(rows: Array, these: Array, others: Array) -> np.ndarray:
    return np.where(rows, these.T, others.T).T


def _act(weights: Array, normalizer: Normalizer, obs: Array, noise: Array, step: Array) -> Array:
    return (normalizer(obs)[..., None] * weights[:, :-1]).sum(1) + weights[:, -1]


def _scores(episodes: Episodes, normalizer: Normalizer) -> np.ndarray:
    """[episodes, places]. Late steps count most, so that one lunge is worth little."""
    ramp = episodes.valid * np.linspace(0, 1, episodes.valid.shape[1] + 1)[1:]
    means = np.einsum("et,eto->eo", ramp, np.asarray(normalizer(episodes.next_obs)))
    effort = (episodes.choices.clip(-1, 1) ** 2 * episodes.valid[..., None]).sum((1, 2))
    ending = np.where(episodes.terminated, -effort, -np.inf)
    scores = np.column_stack([ramp.sum(1, keepdims=True) + np.hstack([means, -means]), ending])
    return np.where(episodes.unstable[:, None], -np.inf, scores)
