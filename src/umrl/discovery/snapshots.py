"""Records where a fixed set of skills goes, at even intervals through their training.

Training may stop early or be continued, so the interval cannot come from the budget. It doubles
whenever there are twice as many snapshots as wanted, and every other one is dropped.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from umrl.discovery.skills import SkillDiscovery, SkillState
from umrl.envs.rollout import Env, rollout, tally
from umrl.interfaces import Array, Discovered, Metrics, Snapshots
from umrl.settings import SnapshotSettings

POINTS = 26  # of each path
LEAST_TRAINING = 4  # episodes between two snapshots, for each episode of one


class SnapshotState(NamedTuple):
    training: SkillState
    skills: Array  # [N, skill size]
    kept: Snapshots  # with room for twice as many as wanted
    held: Array
    interval: Array  # in rounds
    env_steps: Array


@dataclass(frozen=True)
class SnapshotDiscovery:
    trainer: SkillDiscovery
    settings: SnapshotSettings

    def init(self, rng: np.random.Generator) -> SnapshotState:
        trainer, (own,) = self.trainer, rng.spawn(1)
        skills = np.unique(trainer.method.sample_skills(own, self.settings.skills), axis=0)
        room, features = 2 * self.settings.count, len(trainer.method.features)
        kept = Snapshots(
            np.zeros(room, np.int64),
            np.zeros((room, len(skills), POINTS, 2), np.float32),
            np.zeros((room, len(skills), features), np.float32),
        )
        interval = math.ceil(LEAST_TRAINING * len(skills) / trainer.settings.episodes)
        counters = (np.asarray(x, np.int64) for x in (0, interval, 0))
        return SnapshotState(trainer.init(rng), skills, kept, *counters)

    def advance(
        self, state: SnapshotState, env: Env, index: int, rng: np.random.Generator
    ) -> tuple[SnapshotState, Metrics]:
        training, metrics = self.trainer.advance(state.training, env, index, rng)
        state = state._replace(training=training)
        # The first round's stands in until the first that is due, in case training ends before.
        due = (index + 1) % state.interval == 0
        if due or index == 0:
            actor = self.trainer.actor(training, state.skills)
            episodes = rollout(env, actor, (len(state.skills),), rng, False)
            metrics |= {name: metrics[name] + cost for name, cost in tally(episodes).items()}
            state = self._keep(state, np.asarray(episodes.path), metrics["env_steps"], due)
        return state._replace(env_steps=state.env_steps + metrics["env_steps"]), metrics

    def _keep(self, state: SnapshotState, paths: Array, env_steps: int, due: bool) -> SnapshotState:
        points = np.linspace(0, paths.shape[1] - 1, POINTS).round().astype(int)
        new = Snapshots(
            state.env_steps + env_steps,
            paths[:, points][..., np.asarray(state.training.grid.plane)],
            paths[:, -1][:, list(self.trainer.method.features)],
        )
        kept, held, interval = jax.tree.map(np.array, state.kept), state.held + due, state.interval
        for old, value in zip(kept, new, strict=True):
            old[state.held] = value
        if held == len(kept.env_steps):
            kept = jax.tree.map(lambda x: np.concatenate([x[1::2], x[::2]]), kept)
            held, interval = held // 2, 2 * interval
        return state._replace(kept=kept, held=held, interval=interval)

    def converged(self, history: list[Metrics]) -> bool:
        return self.trainer.converged(history)

    def discovered(self, state: SnapshotState) -> Discovered:
        held = max(1, int(state.held))
        count = min(held, self.settings.count)
        chosen = np.arange(1, count + 1) * held // count - 1
        snapshots = jax.tree.map(lambda x: x[chosen], state.kept)
        return self.trainer.discovered(state.training)._replace(snapshots=snapshots)
