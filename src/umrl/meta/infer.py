"""Infer: one policy for all the tasks, a memory of what it does on each, and a model of a step.

Meta-training practises the tasks. Adapting, in `inference.py`, works out which to run.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
import optax

from umrl.envs.rollout import Env, tally
from umrl.interfaces import Array, Discovered, Episodes, Metrics
from umrl.meta.inference import InferLearner
from umrl.meta.landmarks import Landmarks
from umrl.meta.reflexes import CHILDREN, Reflexes
from umrl.meta.repertoire import Repertoire
from umrl.rl.dynamics import ADAM, BATCH, Dynamics, fit_dynamics, init_dynamics
from umrl.rl.networks import blank_optimizer, fit_normalizer
from umrl.rl.noise import step_sizes
from umrl.rl.practice import (
    Practised,
    View,
    draw_plans,
    episodes_a_round,
    init_practised,
    practise,
    real_steps,
    warm_up,
)
from umrl.settings import InferSettings, PpoSettings
from umrl.spec import EnvSpec

STEADY_SHARE = 0.25  # of a round's episodes keep one task throughout, for the repertoire
DYNAMICS_SHARE = 0.4  # of a round's steps train the dynamics
LEAST_WORK = 1.5e6  # weights times updates a round, so that a small network gets more
MOST_UPDATES = 200


class InferState(NamedTuple):
    skills: Practised
    noise: Array  # before it fades
    repertoire: Repertoire
    dynamics: Dynamics
    dynamics_optimizer: optax.OptState
    landmarks: Landmarks
    reflexes: Reflexes


@dataclass(frozen=True)
class Infer:
    """A round is one of PPO. It goes on from discovery's skills, if PPO trained those too."""

    spec: EnvSpec
    discovered: Discovered
    settings: InferSettings
    ppo: PpoSettings

    @property
    def _inherits(self) -> bool:
        return isinstance(self.discovered.skills, Practised)

    def init(self, rng: np.random.Generator) -> InferState:
        family, skills = self.discovered.tasks, self.discovered.skills
        if not self._inherits:
            skills = init_practised(rng, self.spec, family, self.ppo)
        task_size = family.sample(rng, 1).shape[1]
        dynamics = init_dynamics(rng, self.spec)
        return InferState(
            skills,
            np.asarray(skills.noise, np.float32),
            Repertoire.blank(self.spec, self.settings.repertoire, task_size),
            dynamics,
            blank_optimizer(ADAM, dynamics.network),
            Landmarks.blank(self.spec),
            Reflexes.blank(self.spec),
        )

    def advance(
        self, state: InferState, env: Env, index: int, rng: np.random.Generator
    ) -> tuple[InferState, Metrics]:
        skills, count = state.skills, episodes_a_round(self.spec, self.ppo)
        family, noise, taken = skills.view.family, state.noise, list[Episodes]()
        if index == 0 and not self._inherits:
            found, taken = warm_up(env, rng, self.ppo)
            noise = np.asarray(found, np.float32)
            experience = self.discovered.experience or taken[0]
            skills = skills._replace(view=View(family, fit_normalizer(experience)))
        # Noise finds gaits, but the policy will act without it. So it fades, and the steps with it.
        calm = self.settings.calm + (1 - self.settings.calm) * 0.5 ** (index / self.settings.fade)
        skills = skills.with_noise(calm * noise)
        steady = max(1, round(STEADY_SHARE * count))
        plans = draw_plans(family, rng, count, steady, self.ppo)
        skills, (episodes, steps, metrics) = practise(
            skills, env, plans, rng, self.ppo, calm * self.ppo.kl
        )
        kept = jax.tree.map(lambda x: x[:steady], episodes)
        repertoire = state.repertoire.add(plans[:steady, 0], kept, rng)
        dynamics, reflexes = state.dynamics, state.reflexes
        generation = (1 + CHILDREN) * reflexes.episodes.valid.size
        share = self.settings.breeding * count * self.spec.horizon / (generation or np.inf)
        if (
            int((index + 1) * share) > int(index * share)
            and self.spec.action_size <= self.ppo.width
        ):
            reflexes, bred = reflexes.breed(env, skills.view.normalizer, rng)
            taken.append(bred)
            more = bred.steps(*np.divmod(real_steps(bred), bred.valid.shape[1]))
            steps = jax.tree.map(lambda *x: np.concatenate(x), steps, more)
        if index == 0:
            unit = step_sizes(episodes).astype(np.float32)
            dynamics = dynamics._replace(normalizer=skills.view.normalizer, unit=unit)
        rate = 2e-3 / (1 + index / 50)
        dynamics, optimizer, error = fit_dynamics(
            dynamics, state.dynamics_optimizer, *self._draw_batches(steps, dynamics, rng), rate
        )
        landmarks = state.landmarks.add(episodes, steps, rng)
        state = InferState(skills, noise, repertoire, dynamics, optimizer, landmarks, reflexes)
        metrics |= {name: metrics[name] + cost for name, cost in tally(*taken).items()}
        return state, metrics | {"dynamics_error": error}

    def _draw_batches(
        self, steps: Episodes, dynamics: Dynamics, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        weights = sum(layer.size for layer in dynamics.network.weights)
        size = episodes_a_round(self.spec, self.ppo) * self.spec.horizon
        updates = math.ceil(
            max(DYNAMICS_SHARE * size / BATCH, min(MOST_UPDATES, LEAST_WORK / weights))
        )
        drawn = rng.integers(len(steps.path), size=(updates, BATCH))
        return steps.path[drawn], self.spec.to_choice(steps.actions[drawn, 0])

    def converged(self, history: list[Metrics]) -> bool:
        return False

    def learner(self, state: InferState) -> InferLearner:
        learned = state.skills.view, state.skills.ppo.policy, state.repertoire, state.dynamics
        return InferLearner(
            *learned, state.landmarks, state.reflexes, self.spec, self.settings, self.ppo.legs
        )
