"""DIAYN (Eysenbach et al., 2018): skills that a discriminator can tell apart by their states.

One departure: the discriminator trains on states blurred by what a few random steps would
change. A pose that is one step away then tells skills apart no better than chance, so they must
differ in what takes time to change. `blur = 0` is the published method.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from umrl.discovery.discriminator import Discriminator, make_network, sample_one_hot
from umrl.discovery.skills import Scales
from umrl.interfaces import Array, Metrics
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
    def learning_rate(self) -> float:
        return self.settings.learning_rate

    def init_model(self, rng: np.random.Generator) -> Mlp:
        return make_network(rng, self.features, self.settings)

    def sample_skills(self, rng: np.random.Generator, count: int) -> Array:
        return sample_one_hot(rng, count, self.skill_size)

    def assess(
        self, model: Mlp, scales: Scales, batch: Transitions, skills: Array, key: Array
    ) -> tuple[Array, tuple[Array, Metrics]]:
        """Cross-entropy on blurred states, and the reward log D(z|s') - log p(z).

        Without the prior's term no reward is positive, and ending an episode would pay.
        """
        discriminator = self.tasks(model, scales)
        noise = self._blur(scales) * jax.random.normal(key, batch.next_obs.shape)
        loss = -(discriminator.log_probs(batch.next_obs + noise) * skills).sum(-1).mean()
        log_probs = discriminator.log_probs(batch.next_obs)
        own = (log_probs * skills).sum(-1)
        accuracy = (own >= log_probs.max(-1)).mean()
        return loss, (own + np.log(self.skill_size), {"accuracy": accuracy})

    def tasks(self, model: Mlp, scales: Scales) -> Discriminator:
        mean, std = scales.normalizer.mean, scales.normalizer.std
        normalizer = Normalizer(mean, jnp.hypot(std, self._blur(scales)))
        return Discriminator(model, normalizer, self.features)

    def _blur(self, scales: Scales) -> Array:
        return self.settings.blur * scales.step_change
