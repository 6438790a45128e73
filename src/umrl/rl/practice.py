"""One policy for every task of a family, trained by PPO on tasks that change within episodes.

A policy that only ever held one task an episode cannot stop or turn when it is given another.
"""

import math
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from umrl.envs.rollout import Env, random_episodes, rollout
from umrl.interfaces import Array, EnvSpec, Episodes, Metrics, Steering, TaskFamily
from umrl.rl.advantages import value_of_ending
from umrl.rl.networks import GaussianPolicy, Normalizer, moments
from umrl.rl.noise import find_noise
from umrl.rl.ppo import PpoState, Steps, init_ppo, ppo_update
from umrl.settings import PpoSettings


class View(eqx.Module):
    """Turns a task and an observation into a network's input."""

    family: TaskFamily
    normalizer: Normalizer

    def __call__(self, task: Array, obs: Array) -> Array:
        task = jnp.broadcast_to(task, (*obs.shape[:-1], task.shape[-1]))
        cue = self.family.cue(task, obs) if isinstance(self.family, Steering) else task
        return jnp.concatenate([self.normalizer(obs), cue], -1)


class Practised(NamedTuple):
    """The skills, with all that it takes to train them further."""

    view: View
    ppo: PpoState

    def __call__(self, task: Array, obs: Array, noise: Array) -> Array:
        return self.ppo.policy(self.view(task, obs)).sample(noise)

    @property
    def noise(self) -> float:
        return float(np.exp(self.ppo.policy.log_std[0]))

    def with_noise(self, noise: float) -> "Practised":
        policy = self.ppo.policy
        log_std = np.full(policy.log_std.shape, np.log(noise), np.float32)
        return self._replace(ppo=self.ppo._replace(policy=GaussianPolicy(policy.mean, log_std)))


def init_practised(
    rng: np.random.Generator, spec: EnvSpec, family: TaskFamily, settings: PpoSettings
) -> Practised:
    view = View(family, Normalizer.identity(spec.obs_size))
    example = family.sample(rng, 1), np.zeros((1, spec.obs_size), np.float32)
    inputs = jax.eval_shape(View.__call__, view, *example).shape[-1]
    return Practised(view, init_ppo(rng, inputs, spec.action_size, settings))


def episodes_a_round(spec: EnvSpec, settings: PpoSettings) -> int:
    """The noise in a policy gradient grows with the number of actuators, so the round does too."""
    return max(4, math.ceil(settings.steps_per_action * spec.action_size / spec.horizon))


def warm_up(
    env: Env, rng: np.random.Generator, settings: PpoSettings
) -> tuple[float, list[Episodes]]:
    """The noise to practise with, and the episodes that it took: first a round of random ones."""
    random = random_episodes(env, episodes_a_round(env.spec, settings), rng)
    if settings.noise:
        return settings.noise, [random]
    noise, probes = find_noise(env, random, rng)
    return noise, [random, probes]


def draw_plans(
    family: TaskFamily, rng: np.random.Generator, count: int, steady: int, settings: PpoSettings
) -> np.ndarray:
    """A task for each leg of each episode: [count, legs, size]. The first `steady` keep theirs."""
    plans = np.array(family.sample(rng, count * settings.legs)).reshape(count, settings.legs, -1)
    for leg in range(1, settings.legs):
        kept = (rng.random(count) >= settings.change) | (np.arange(count) < steady)
        plans[kept, leg] = plans[kept, leg - 1]
    return plans


def task_at(plans: Array, step: Array, horizon: int) -> Array:
    return plans[..., step * plans.shape[-2] // horizon, :]


def practise(
    skills: Practised,
    env: Env,
    plans: np.ndarray,
    rng: np.random.Generator,
    settings: PpoSettings,
    kl_target: float,
) -> tuple[Practised, Episodes, Metrics]:
    """Take an episode for each plan, and learn from them."""
    actor = Partial(_follow, skills.view, skills.ppo.policy, plans, env.spec.horizon)
    episodes = rollout(env, actor, (len(plans),), rng)
    # Only real steps are drawn, so that episodes which end early still fill every update.
    real = real_steps(episodes)
    updates = settings.epochs * settings.batches
    draws = updates * math.ceil(episodes.valid.size / settings.batches)
    passes = math.ceil(draws / len(real))
    order = np.concatenate([rng.permutation(real) for _ in range(passes)]).astype(np.int32)
    order = order[:draws].reshape(updates, -1)
    ppo, metrics = _learn(skills, episodes, plans, order, kl_target, settings)
    return skills._replace(ppo=ppo), episodes, metrics


def real_steps(episodes: Episodes) -> np.ndarray:
    """Flat indices. If every simulation blew up at once, which the caller reports, the first."""
    return np.flatnonzero(np.asarray(episodes.valid)) if episodes.valid.any() else np.zeros(1, int)


def _follow(
    view: View,
    policy: GaussianPolicy,
    plans: Array,
    horizon: int,
    obs: Array,
    noise: Array,
    step: Array,
) -> Array:
    return policy(view(task_at(plans, step, horizon), obs)).sample(noise)


def label_plans(family: TaskFamily, plans: Array, episodes: Episodes) -> tuple[Array, Array]:
    """Each step's reward and ending [E, T], for the task that it was taken under."""
    horizon = episodes.valid.shape[-1]
    steps = np.arange(horizon)
    labels = jax.vmap(jax.vmap(family.label, (0, None)))(plans, episodes)
    rewards, ended = (x[:, steps * plans.shape[1] // horizon, steps] for x in labels)
    return jnp.where(episodes.valid, rewards, 0), ended


@partial(jax.jit, static_argnums=5)
def _learn(
    skills: Practised,
    episodes: Episodes,
    plans: Array,
    order: Array,
    kl_target: Array,
    settings: PpoSettings,
) -> tuple[PpoState, Metrics]:
    family, valid = skills.view.family, episodes.valid
    tasks = task_at(plans, np.arange(valid.shape[1]), valid.shape[1])
    rewards, ended = label_plans(family, plans, episodes)
    mean, _ = moments(rewards, valid)
    goes_on = jnp.pad(valid[:, 1:], ((0, 0), (0, 1)))
    fell = valid & ~goes_on & episodes.terminated[:, None]
    if family.invented:
        rewards += fell * value_of_ending(rewards, valid, settings.discount)
    steps = Steps(
        skills.view(tasks, episodes.obs),
        skills.view(tasks, episodes.next_obs),
        episodes.choices,
        rewards,
        valid,
        ended | fell,
        goes_on & (tasks == jnp.roll(tasks, -1, 1)).all(-1),
    )
    ppo, metrics = ppo_update(skills.ppo, steps, order, kl_target, settings)
    return ppo, metrics | {"skill_reward": mean}
