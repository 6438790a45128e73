"""One update of PEARL: SAC on inferred tasks, and the encoder through the critics."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from umrl.interfaces import Array, Episodes, Metrics, TaskFamily
from umrl.meta.context import Encoder, as_context
from umrl.meta.posterior import policy_inputs
from umrl.meta.trials import Draw
from umrl.rl.networks import Gaussian, Mlp, Normalizer
from umrl.rl.replay import Transitions
from umrl.rl.sac import SacState, sac_update_through, shaped_rewards
from umrl.settings import PearlSettings

PRIOR = Gaussian(0.0, 0.0)


class Learned(NamedTuple):
    sac: SacState
    encoder: Encoder
    decoder: Mlp  # from a latent task to the task's own vector
    optimizer: optax.OptState  # of those two

    @property
    def acting(self) -> tuple[Encoder, Mlp]:
        return self.encoder, self.sac.actor


class Units(NamedTuple):
    """Fixed in the first round."""

    reward: Array
    task: Normalizer


def critic_rewards(
    family: TaskFamily, task: Array, steps: Episodes, unit: Array, settings: PearlSettings
) -> tuple[Array, Array]:
    """The reward in `unit`s and the ending of each of the episodes of one step [N]."""

    def standing(obs: Array) -> Array:
        actions, extras = jax.tree.map(jnp.zeros_like, (steps.actions, steps.extras))
        still = steps._replace(path=obs.repeat(2, 1), actions=actions, extras=extras)
        return family.label(task, still)[0][:, 0] / unit

    rewards, ended = (x[:, 0] for x in family.label(task, steps))
    rewards, ended, discount = rewards / unit, ended | steps.terminated, settings.discount
    here, there = standing(steps.obs), standing(steps.next_obs)
    if family.invented:
        # Its zero is arbitrary, so an ending is worth less than standing there for ever.
        rewards += ended * discount * (there - 1) / (1 - discount)
    if settings.shaping:
        rewards = shaped_rewards(rewards, (here, there), ended, discount)
    return rewards, ended


def update(
    learned: Learned,
    family: TaskFamily,
    drawn: Draw,
    units: Units,
    key: Array,
    settings: PearlSettings,
) -> tuple[Learned, Metrics]:
    (latent_key, sac_key), encoder, batch = jax.random.split(key), learned.encoder, drawn.batch
    labels = (jax.vmap(family.label)(drawn.tasks, x)[0] for x in (drawn.context, drawn.earlier))
    context = as_context(drawn.context, *labels)

    def infer(network: Mlp, decoder: Mlp) -> tuple[tuple[Array, Array], Metrics]:
        belief = encoder._replace(network=network.roughly()).each(context)
        latent = belief.sample(jax.random.normal(latent_key, belief.mean.shape))
        kl, misses = belief.kl_to(PRIOR), decoder(latent) - units.task(drawn.tasks)
        error = jnp.sqrt((misses**2).mean(-1) + 1e-4).mean()
        loss = settings.kl_weight * kl.sum() + settings.decoding * error
        return (latent, loss), {"latent_kl": kl.mean(), "task_error": error}

    (latent, _), backward, metrics = jax.vjp(infer, encoder.network, learned.decoder, has_aux=True)
    label = partial(critic_rewards, family, unit=units.reward, settings=settings)
    rewards, ended = jax.vmap(label)(drawn.tasks, batch)
    inputs = partial(policy_inputs, encoder, latent[:, None, None])
    parts = inputs(batch.obs), batch.choices, inputs(batch.next_obs)
    obs, choices, next_obs = (x.reshape(ended.size, -1) for x in parts)
    steps = Transitions(obs, choices, next_obs, ended.ravel())
    sac, sac_metrics, slopes = sac_update_through(
        learned.sac, steps, rewards.ravel(), sac_key, settings
    )
    # Doubled, since the critics' loss is the mean of the two, and the paper's is their sum.
    slopes = 2 * slopes[:, -settings.latent :].reshape(*ended.shape, -1).sum(1)
    adam = optax.adam(settings.encoder_learning_rate)
    change, optimizer = adam.update(backward((slopes, 1.0)), learned.optimizer)
    network, decoder = optax.apply_updates((encoder.network, learned.decoder), change)
    learned = Learned(sac, encoder._replace(network=network), decoder, optimizer)
    return learned, metrics | sac_metrics
