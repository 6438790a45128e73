"""Linear policies, each bred to keep one observation high or low, and one to end the episode.

PPO's discount hides a rhythm that loses at first, such as a swimmer's stroke or rocking a car out
of a valley. Random search scores whole episodes, and with few weights it finds them (Mania et al.,
2018). Every episode competes for every place.
"""

from dataclasses import replace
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
    def blank(spec: EnvSpec) -> "Reflexes":
        size = spec.obs_size
        count = (2 * size + 1) * is_small(spec)
        weights = np.zeros((count, size + 1, spec.action_size), np.float32)
        episodes = Episodes.blank(replace(spec, horizon=min(spec.horizon, LONGEST)), count)
        return Reflexes(weights, np.full(count, -np.inf, np.float32), episodes)

    def breed(
        self, env: Env, normalizer: Normalizer, rng: np.random.Generator
    ) -> tuple["Reflexes", Episodes]:
        """One generation, and its episodes. The holders run again, since luck won some places."""
        count, inputs, _ = self.weights.shape
        parents = np.tile(self.weights, (CHILDREN, 1, 1))
        fresh = np.tile(np.isinf(self.scores), CHILDREN) | (rng.random(len(parents)) < 0.3)
        change = np.exp(rng.uniform(np.log(0.2), np.log(2), (len(parents), 1, 1)))
        noise = rng.standard_normal(parents.shape) / np.sqrt(inputs)
        noise[:, -1] *= 0.3  # a constant push only leans on something
        children = np.where(fresh[:, None, None], 2 * change * noise, parents + change * noise)
        everyone = np.concatenate([self.weights, children], dtype=np.float32)
        actor, steps = Partial(_act, everyone, normalizer), self.episodes.valid.shape[1]
        episodes = jax.device_get(rollout(env, actor, (len(everyone),), rng, False, steps))
        scores, own = _scores(episodes, normalizer), (np.arange(count),) * 2
        scores[own] = np.where(np.isinf(self.scores), scores[own], (scores[own] + self.scores) / 2)
        winners = scores.argmax(0)
        kept = jax.tree.map(lambda x: x[winners], episodes._replace(extras={}))
        return Reflexes(everyone[winners], scores.max(0).astype(np.float32), kept), episodes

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
