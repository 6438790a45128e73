"""Slow discovery: practise moving what changes slowly, and what the agent proves able to move.

Random actions give each observation a unit, its change in one step. An observation that ranges
over many units, such as a position, is hard to reach by chance, so tasks favour it. Ranges are
measured again every round: as the skills go farther and faster, so do the tasks.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from umrl.discovery.bystanders import find_bystanders
from umrl.discovery.coverage import NOTHING_MOVES, Grid, coverage, fit_grid
from umrl.discovery.measures import PLACE_SLOWNESS, Calibration, Measures, calibrate, measure
from umrl.discovery.targets import Targets
from umrl.envs.rollout import Env, tally
from umrl.errors import UmrlError
from umrl.interfaces import Discovered, Episodes, Metrics
from umrl.rl.networks import Normalizer
from umrl.rl.practice import (
    Practised,
    View,
    draw_plans,
    episodes_a_round,
    init_practised,
    practise,
    warm_up,
)
from umrl.settings import PpoSettings, SlowSettings
from umrl.spec import EnvSpec

GOAL_SPAN, SPEED_SPAN = 2.5, 1.3  # tasks reach somewhat past what the skills have done
LEAST_SPEED = 5  # units; speeds that are easy to reach would reward standing still
PLACE_GROWTH = 1.5
DOUBT = 0.1  # the control that an observation is credited with before it shows any


class SlowState(NamedTuple):
    skills: Practised
    calibration: Calibration
    measures: Measures
    grid: Grid
    experience: Episodes  # of the last round


@dataclass(frozen=True)
class SlowDiscovery:
    """The first round acts at random. Each later one is a round of PPO, then a refit."""

    spec: EnvSpec
    features: tuple[int, ...]
    settings: SlowSettings
    ppo: PpoSettings

    def init(self, rng: np.random.Generator) -> SlowState:
        one = np.ones(self.spec.obs_size, np.float32)
        calibration = Calibration(one, one, one, one > 0, one < 0, np.asarray(False))
        measures = Measures(one, one, one, one, one, np.zeros((6, 2 * len(one)), np.float32))
        family = fit_targets(calibration, measures, self.settings)
        experience = Episodes.blank(self.spec, episodes_a_round(self.spec, self.ppo))
        skills = init_practised(rng, self.spec, family, self.ppo)
        return SlowState(skills, calibration, measures, Grid.blank(), experience)

    def advance(
        self, state: SlowState, env: Env, index: int, rng: np.random.Generator
    ) -> tuple[SlowState, Metrics]:
        if index == 0:
            return self._calibrate(state, env, rng)
        family, count = state.skills.view.family, len(state.experience.valid)
        plans = draw_plans(family, rng, count, 0, self.ppo)
        skills, (episodes, _, metrics) = practise(
            state.skills, env, plans, rng, self.ppo, self.ppo.kl
        )
        measures = state.measures.blend(measure(episodes, plans, state.calibration.rates))
        if self.settings.refit:
            family = fit_targets(state.calibration, measures, self.settings)
        state = state._replace(
            skills=skills._replace(view=View(family, fit_scales(state.calibration, measures))),
            measures=measures,
            experience=episodes._replace(extras={}),
        )
        return state, metrics | coverage(state.grid, episodes)

    def _calibrate(
        self, state: SlowState, env: Env, rng: np.random.Generator
    ) -> tuple[SlowState, Metrics]:
        noise, taken = warm_up(env, rng, self.ppo)
        bystanders, twins = find_bystanders(env, rng)
        random, cost = taken[0]._replace(extras={}), tally(*taken, *twins)
        heeding = tuple(index for index in self.features if not bystanders[index])
        calibration = calibrate(random, heeding or self.features)
        if not calibration.usable.any():
            if cost["unstable"] == cost["episodes"]:  # which the caller reports
                return state, cost
            raise UmrlError(NOTHING_MOVES)
        no_tasks = np.zeros((len(random.valid), self.ppo.legs, 4 * self.spec.obs_size))
        measures = measure(random, no_tasks, calibration.rates)
        grid = fit_grid(random, self.features)
        family = fit_targets(calibration, measures, self.settings)
        view = View(family, fit_scales(calibration, measures))
        skills = state.skills.with_noise(noise)._replace(view=view)
        return SlowState(skills, calibration, measures, grid, random), cost | coverage(grid, random)

    def converged(self, history: list[Metrics]) -> bool:
        return False

    def discovered(self, state: SlowState) -> Discovered:
        family = state.skills.view.family
        return Discovered(family, state.skills, state.experience, plane=state.grid.plane)


def fit_targets(calibration: Calibration, measures: Measures, settings: SlowSettings) -> Targets:
    usable, rates, nothing = calibration.usable, calibration.rates, np.zeros_like(measures.mean)
    slowness = usable * measures.spread / calibration.unit
    proven = DOUBT + measures.control() if settings.control else 1
    odds = np.concatenate([usable, usable & ~rates]) * np.tile(slowness**settings.focus, 2) * proven
    speeds = np.maximum(SPEED_SPAN * measures.speed, LEAST_SPEED * calibration.unit)
    targets = Targets(
        unit=calibration.unit,
        gain=calibration.gain,
        centre=np.concatenate([measures.mean * ~rates, nothing]),
        span=np.concatenate([np.where(rates, speeds, GOAL_SPAN * measures.spread), speeds]) + 1e-12,
        slowness=slowness,
        chance=odds / odds.sum(),
        posture=measures.start,
        rates=rates,
        topples=calibration.topples,
        effort=settings.effort,
        poise=settings.poise,
    )
    return jax.tree.map(lambda x: x.astype(np.float32), targets)


def fit_scales(calibration: Calibration, measures: Measures) -> Normalizer:
    """Shrinks places, so that skills work alike everywhere.

    A place is an observation that is slow and whose range has grown. A velocity's range grows too.
    """
    growth = measures.spread / calibration.spread.clip(1e-20)
    slowness = measures.spread / calibration.unit
    place = np.minimum(growth / PLACE_GROWTH, slowness / PLACE_SLOWNESS).clip(1) ** 2
    # An observation that the skills hold still must not be blown up.
    std = np.maximum(np.sqrt(measures.variance), 0.2 * measures.spread) * place
    std = np.where(calibration.rates, np.maximum(np.sqrt(measures.variance), calibration.unit), std)
    return Normalizer(measures.mean, np.where(std > 1e-6 * np.abs(measures.mean), std, 1))
