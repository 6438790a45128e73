"""DIAYN (Eysenbach et al., 2018): skills that a discriminator can tell apart by their states.

As published, it is satisfied by any distinct poses, and its skills stop where they stand. Here
the discriminator trains on blurred states, each observation blurred in proportion to what one
random step changes it by. Poses then vanish, and skills must differ in what takes time to change.
Skills that start alike would never show through the blur, so the discriminator is frozen at
first, while its random weights send them different ways.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax

from umrl.discovery.discriminator import Discriminator, make_network, sample_one_hot
from umrl.discovery.skills import Assessment, Scales
from umrl.interfaces import Array, Episodes
from umrl.rl.networks import Mlp, Normalizer
from umrl.rl.replay import Transitions
from umrl.settings import DiscriminatorSettings


@dataclass(frozen=True)
class Diayn:
    features: tuple[int, ...]
    settings: DiscriminatorSettings

    @property
    def skill_size(self) -> int:
        return self.settings.skills

    @property
    def optimizer(self) -> optax.GradientTransformation:
        rate, frozen = self.settings.learning_rate, self.settings.frozen_updates
        return optax.adam(lambda updates: rate * (updates >= frozen))

    def init_model(self, rng: np.random.Generator, obs_size: int) -> Mlp:
        return make_network(rng, self.features, self.settings)

    def sample_skills(self, rng: np.random.Generator, count: int) -> Array:
        return sample_one_hot(rng, count, self.skill_size)

    def rescale(self, model: Mlp, stored: Episodes, random: bool) -> Mlp:
        return model

    def assess(
        self, model: Mlp, scales: Scales, batch: Transitions, skills: Array, key: Array
    ) -> tuple[Array, Assessment]:
        """Cross-entropy on blurred states, and the reward log D(z|s') - log p(z).

        Without the prior's term no reward is positive, and ending an episode would pay.
        """
        # Separate passes, so that the compiler drops the one that only shaping reads.
        judge = self.tasks(model.roughly(), scales).log_probs
        blurred = clear = judge(batch.next_obs)
        if self.settings.blur:
            noise = self._blur(scales) * jax.random.normal(key, batch.next_obs.shape)
            blurred = judge(batch.next_obs + noise)
        loss = -(blurred * skills).sum(-1).mean()
        before, reward = (
            (log_probs * skills).sum(-1) + np.log(self.skill_size)
            for log_probs in (judge(batch.obs), clear)
        )
        accuracy = (clear.argmax(-1) == skills.argmax(-1)).mean()
        return loss, Assessment(reward, (before, reward), {"accuracy": accuracy})

    def tasks(self, model: Mlp, scales: Scales) -> Discriminator:
        spread = jnp.hypot(scales.normalizer.std, self._blur(scales))
        return Discriminator(model, Normalizer(scales.normalizer.mean, spread), self.features)

    def _blur(self, scales: Scales) -> Array:
        return self.settings.blur * scales.haze
