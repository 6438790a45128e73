"""On-policy samples and their score-function objective."""

from typing import NamedTuple

from umrl.interfaces import Array, Episodes
from umrl.rl.advantages import advantages
from umrl.rl.networks import GaussianPolicy, Normalizer


class Samples(NamedTuple):
    """One task's steps, flattened."""

    obs: Array  # [N, O], normalised
    choices: Array  # [N, A], before clipping
    advantages: Array  # [N]
    valid: Array  # [N]

    def mean(self, values: Array) -> Array:
        return (values * self.valid).sum() / self.valid.sum().clip(1)


def make_samples(
    normalizer: Normalizer, episodes: Episodes, rewards: Array, discount: float, trace_decay: float
) -> Samples:
    obs, count = normalizer(episodes.obs), episodes.valid.size
    return Samples(
        obs.reshape(count, -1),
        episodes.choices.reshape(count, -1),
        advantages(
            obs, rewards, episodes.valid, episodes.terminated, discount, trace_decay
        ).ravel(),
        episodes.valid.ravel(),
    )


def objective(policy: GaussianPolicy, samples: Samples) -> Array:
    """Its gradient is the policy gradient."""
    return samples.mean(policy(samples.obs).log_prob(samples.choices) * samples.advantages)


def batch_share(episodes: Episodes) -> Array:
    """The share of a batch that was taken. A part batch is noisier, and earns a shorter step."""
    return (episodes.lengths > 0).mean()
