"""Try each of DIAYN's skills for one episode, then fine-tune the best (Eysenbach et al., 2018)."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from umrl.baselines.scratch import Scratch, ScratchState
from umrl.interfaces import Array, Episodes
from umrl.rl.networks import Gaussian, GaussianPolicy, Mlp
from umrl.settings import MamlSettings
from umrl.spec import EnvSpec

CALM = 0.5  # of a fresh policy's noise, all of which would drown the skill


class SkillPolicy(GaussianPolicy):
    """A SAC actor, held to one skill, with noise that policy gradient can follow."""

    skill: Array
    reach: float = eqx.field(static=True)

    def __call__(self, obs: Array) -> Gaussian:
        skill = jnp.broadcast_to(self.skill, (*obs.shape[:-1], len(self.skill)))
        raw = self.mean(jnp.concatenate([obs, jax.lax.stop_gradient(skill)], -1))
        return Gaussian(self.reach * jnp.tanh(raw[..., : len(self.log_std)]), self.log_std)


class Chosen(NamedTuple):
    tuning: ScratchState  # its policy holds the best skill so far
    order: Array  # [skills, skills]: as they are tried
    returns: Array  # [skills]
    taken: Array
    batch: tuple[Episodes, Array]


class BestSkill(eqx.Module):
    """The choosing episodes count like any others."""

    episodes_per_update: ClassVar[int] = 1
    tuner: Scratch

    @classmethod
    def of(cls, rate: float, skills: Any, spec: EnvSpec, settings: MamlSettings) -> BestSkill:
        actor: Mlp = skills.actor
        noise = np.full(spec.action_size, np.log(CALM * settings.noise * skills.reach), np.float32)
        blank = np.zeros(len(actor.weights[0]) - spec.obs_size, np.float32)
        policy = SkillPolicy(actor, noise, blank, skills.reach)
        return cls(Scratch(rate, spec, settings, (policy, skills.normalizer)))

    def start(self, rng: np.random.Generator) -> Chosen:
        tuning: Any = self.tuner.start(rng)
        order = rng.permutation(np.eye(len(tuning.policy.skill), dtype=np.float32))
        episodes = Episodes.blank(self.tuner.spec, self.tuner.episodes_per_update)
        batch = episodes, np.zeros(episodes.valid.shape, np.float32)
        untried = np.full(len(order), -np.inf)
        return Chosen(_holding(tuning, order[0]), order, untried, np.zeros((), np.int32), batch)

    def act(self, state: Chosen, obs: Array, noise: Array, step: Array | None) -> Array:
        best = self.tuner.act(state.tuning, obs, noise, step)
        if step is None:
            return best
        trial = _holding(state.tuning, state.order[state.taken % len(state.order)])
        choosing = state.taken < len(state.order)
        return jnp.where(choosing, self.tuner.act(trial, obs, 0 * noise, step), best)

    def update(self, state: Chosen, episodes: Episodes, rewards: Array) -> Chosen:
        index, size = int(state.taken) - len(state.order), self.tuner.episodes_per_update
        state = state._replace(taken=state.taken + 1)
        if index < 0:
            returns = state.returns.copy()
            returns[index] = rewards.sum()
            best = _holding(state.tuning, state.order[returns.argmax()])
            return state._replace(tuning=best, returns=returns)
        batch = jax.tree.map(
            lambda old, new: np.concatenate([old[1:], new], dtype=old.dtype),
            state.batch,
            (episodes, rewards),
        )
        if (index + 1) % size == 0:
            state = state._replace(tuning=self.tuner.update(state.tuning, *batch))
        return state._replace(batch=batch)


def _holding(tuning: ScratchState, skill: Array) -> ScratchState:
    return eqx.tree_at(lambda x: x.policy.skill, tuning, skill)
