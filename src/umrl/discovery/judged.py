"""A discriminator fitted to another method's skills, which gives the tasks in its place.

The discriminator only watches: the skills learn exactly as they would without it. Continuous
skills are classed by the nearest of a few fixed ones.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from umrl.discovery.diayn import Diayn
from umrl.discovery.discriminator import Discriminator
from umrl.discovery.skills import Assessment, Scales, SkillMethod
from umrl.interfaces import Array, Episodes
from umrl.rl.replay import Transitions


class JudgedModel(NamedTuple):
    skills: Any
    judge: Any
    classes: Any  # [classes, skill size]


@dataclass(frozen=True)
class Judged:
    method: SkillMethod
    judge: Diayn

    @property
    def features(self) -> tuple[int, ...]:
        return self.method.features

    @property
    def skill_size(self) -> int:
        return self.method.skill_size

    @property
    def optimizer(self) -> optax.GradientTransformation:
        each = (self.method.optimizer, self.judge.optimizer, optax.set_to_zero())
        names = JudgedModel._fields
        return optax.partition(dict(zip(names, each, strict=True)), JudgedModel(*names))

    def init_model(self, rng: np.random.Generator, obs_size: int) -> JudgedModel:
        (own,) = rng.spawn(1)
        return JudgedModel(
            self.method.init_model(rng, obs_size),
            self.judge.init_model(own, obs_size),
            self.sample_skills(own, self.judge.skill_size),
        )

    def sample_skills(self, rng: np.random.Generator, count: int) -> Array:
        return self.method.sample_skills(rng, count)

    def rescale(self, model: JudgedModel, stored: Episodes, random: bool) -> JudgedModel:
        return model._replace(skills=self.method.rescale(model.skills, stored, random))

    def assess(
        self, model: JudgedModel, scales: Scales, batch: Transitions, skills: Array, key: Array
    ) -> tuple[Array, Assessment]:
        loss, assessment = self.method.assess(model.skills, scales, batch, skills, key)
        nearest = ((skills[:, None] - model.classes) ** 2).sum(-1).argmin(-1)
        classes, key = jax.nn.one_hot(nearest, len(model.classes)), jax.random.fold_in(key, 1)
        judge_loss, verdict = self.judge.assess(model.judge, scales, batch, classes, key)
        return loss + judge_loss, assessment._replace(metrics=assessment.metrics | verdict.metrics)

    def tasks(self, model: JudgedModel, scales: Scales) -> Discriminator:
        return self.judge.tasks(model.judge, scales)
