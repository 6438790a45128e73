"""One policy for every task of a family, trained by PPO on tasks that change within episodes.

A policy that only ever held one task an episode cannot stop or turn when it is given another.
"""

import math
from collections import Counter
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from umrl.envs.rollout import Env, random_episodes, rollout, tally
from umrl.interfaces import Array, Episodes, Metrics, Steering, TaskFamily, foresight_of
from umrl.rl.advantages import value_of_ending
from umrl.rl.networks import GaussianPolicy, Normalizer, moments
from umrl.rl.noise import find_noise
from umrl.rl.ppo import PpoState, Steps, init_ppo, ppo_update
from umrl.settings import PpoSettings
from umrl.spec import EnvSpec

MOST_EPISODES = 16  # times a round's usual number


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

    def with_noise(self, noise: float) -> Practised:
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


class Round(NamedTuple):
    episodes: Episodes  # one for each plan
    steps: Episodes  # [N] of one step each, from those and any further episodes
    metrics: Metrics


def practise(
    skills: Practised,
    env: Env,
    plans: np.ndarray,
    rng: np.random.Generator,
    settings: PpoSettings,
    kl_target: float,
) -> tuple[Practised, Round]:
    """Take an episode for each plan, and more if they end early. Then learn from them."""
    count, horizon = len(plans), env.spec.horizon
    size, parts, costs = count * horizon, list[Packed](), Counter[str]()
    while True:
        actor = Partial(_follow, skills.view, skills.ppo.policy, plans, horizon)
        episodes = jax.device_get(rollout(env, actor, (len(plans),), rng))
        if not parts:
            first = episodes
        parts.append(_pack(episodes, plans))
        costs.update(tally(episodes))
        if 2 * costs["env_steps"] >= size or costs["episodes"] > MOST_EPISODES * count:
            break
        wider = 4 if 4 * first.valid.sum() < size else 1
        plans = draw_plans(skills.view.family, rng, wider * count, 0, settings)
    packed = jax.tree.map(lambda *x: np.concatenate(x)[:size], *parts)
    real, updates = len(packed.linked), settings.epochs * settings.batches
    draws = updates * math.ceil(size / settings.batches)
    passes = [rng.permutation(real) for _ in range(math.ceil(draws / real))]
    order = np.concatenate(passes, dtype=np.int32)[:draws].reshape(updates, -1)
    padded = jax.tree.map(lambda x: np.pad(x, [(0, size - real)] + [(0, 0)] * (x.ndim - 1)), packed)
    ppo, metrics = _learn(skills, padded, order, kl_target, settings, horizon)
    return skills._replace(ppo=ppo), Round(first, packed.steps, dict(costs) | metrics)


class Packed(NamedTuple):
    """The real steps of episodes, end to end."""

    steps: Episodes
    tasks: Array
    linked: Array  # the next step is of the same episode, and has the same task


def _pack(episodes: Episodes, plans: Array) -> Packed:
    horizon = episodes.valid.shape[1]
    rows, steps = np.divmod(real_steps(episodes), horizon)
    tasks = plans[rows, steps * plans.shape[1] // horizon]
    linked = (np.diff(rows) == 0) & (tasks[1:] == tasks[:-1]).all(-1)
    return Packed(episodes.steps(rows, steps), tasks, np.append(linked, False))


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


@partial(jax.jit, static_argnums=(4, 5))
def _learn(
    skills: Practised,
    packed: Packed,
    order: Array,
    kl_target: Array,
    settings: PpoSettings,
    horizon: int,
) -> tuple[PpoState, Metrics]:
    family, (each, tasks, linked) = skills.view.family, packed
    rewards, ended = (x[:, 0] for x in jax.vmap(family.label)(tasks, each))
    valid = each.valid[:, 0]
    rewards = jnp.where(valid, rewards, 0)
    mean, _ = moments(rewards, valid)
    foresight = foresight_of(family)  # it is also that much more wary of an ending
    discount, decay = (x ** (1 / foresight) for x in (settings.discount, settings.trace_decay))
    if family.invented:
        rewards += each.terminated * value_of_ending(rewards, valid, discount, foresight)
    steps = Steps(
        skills.view(tasks, each.obs[:, 0]),
        skills.view(tasks, each.next_obs[:, 0]),
        each.choices[:, 0],
        rewards,
        valid,
        ended | each.terminated,
        linked,
    )
    # In rows, which are traced side by side. Where an episode spans two, the critic joins them.
    steps = jax.tree.map(lambda x: x.reshape(-1, horizon, *x.shape[1:]), steps)
    ppo, metrics = ppo_update(skills.ppo, steps, order, kl_target, discount, decay)
    return ppo, metrics | {"skill_reward": mean}
