"""The one adaptation loop, batched over tasks. `Agent` is the same logic for one task."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial

from umrl.envs.rollout import Env, rollout
from umrl.errors import UmrlError
from umrl.experiments.crew import Crew, Lesson, update_all
from umrl.interfaces import Actor, Array, Episodes, Learner, Modelling, Studying

# Episodes [K, E] in; the same cut at their endings, and their rewards [K, E, T], out.
type Labeller = Callable[[Episodes], tuple[Episodes, Array]]


class Adaptation:
    """A learner's progress on K tasks, and the episodes that await its next update."""

    def __init__(
        self, learner: Learner[Any], tasks: int, rng: np.random.Generator, crew: Crew | None = None
    ) -> None:
        self._update_all = crew.update_all if crew else update_all
        self.learner, self._compiled = learner, jax.device_put(learner)
        self._states = [learner.start(rng) for _ in range(tasks)]
        self._best: list[Any] | None = None
        self.waiting: list[tuple[Episodes, Array]] = []
        # The range of step rewards, and of returns, which differ when lengths do.
        self._lowest, self._highest = np.full((2, tasks), np.inf), np.full((2, tasks), -np.inf)

    @property
    def signal(self) -> Array:
        """For each task, whether its rewards have differed at all."""
        return (self._highest > self._lowest).any(0)

    def explained(self, task: int) -> float | None:
        learner = self.learner
        return learner.explained(self._states[task]) if isinstance(learner, Modelling) else None

    @property
    def room(self) -> int:
        """Episodes until the next update."""
        return self.learner.episodes_per_update - sum(len(r[0]) for _, r in self.waiting)

    def record(self, episodes: Episodes, rewards: Array) -> None:
        """Take up to `room` episodes for each task."""
        self.waiting.append((episodes._replace(extras={}), rewards))
        self._best = None
        self._note_range(episodes, rewards)
        if self.room == 0:
            self._states = self.states(explore=False)
            self.waiting = []

    def study(self, episodes: Episodes, rewards: Array) -> None:
        """Learn from episodes [K, any number] that the learner did not take."""
        if not isinstance(learner := self.learner, Studying):
            raise UmrlError(
                "this learner can only learn from its own episodes; to adapt from recorded ones, "
                "train with --meta infer or --meta pearl"
            )
        self._note_range(episodes, rewards)
        lessons = self._lessons((episodes, rewards))
        self._best, self._states = None, [jax.device_get(learner.study(*x)) for x in lessons]

    def snapshot(self) -> dict[str, Any]:
        """What it has learned, apart from the episodes that wait."""
        return {"states": self._states, "range": (self._lowest, self._highest)}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._states = snapshot["states"]
        self._lowest, self._highest = map(np.array, snapshot["range"])

    def _lessons(self, batch: tuple[Episodes, Array]) -> list[Lesson]:
        return [(x, *jax.tree.map(itemgetter(k), batch)) for k, x in enumerate(self._states)]

    def _note_range(self, episodes: Episodes, rewards: Array) -> None:
        for row, values in enumerate([rewards, rewards.sum(-1, keepdims=True)]):
            real = episodes.valid[..., : values.shape[-1]]
            low = values.min((1, 2), where=real, initial=np.inf)
            high = values.max((1, 2), where=real, initial=-np.inf)
            self._lowest[row] = np.minimum(self._lowest[row], low)
            self._highest[row] = np.maximum(self._highest[row], high)

    def states(self, explore: bool) -> list[Any]:
        """The best behaviour also uses a part batch, in an update that exploring does not keep.

        So looking at the best behaviour never changes what is learned.
        """
        if explore or not self.waiting:
            return self._states
        if self._best is None:
            lessons = self._lessons(jax.tree.map(self._pad, *self.waiting))
            self._best = self._update_all(self.learner, lessons)
        return self._best

    def actor(self, explore: bool) -> Actor:
        return Partial(act_each, self._compiled, stack(self.states(explore)))

    def _pad(self, *parts: Array) -> np.ndarray:
        taken = np.concatenate(parts, 1)
        return np.pad(taken, [(0, 0), (0, self.room)] + [(0, 0)] * (taken.ndim - 2))


def act_each(
    learner: Learner[Any], states: Any, obs: Array, noise: Array, step: Array | None
) -> Array:
    return jax.vmap(learner.act, (0, 0, 0, None))(states, obs, noise, step)


def stack(states: list[Any]) -> Any:
    return jax.tree.map(lambda *x: np.stack(x), *states)


class Curve(NamedTuple):
    """What happened on K tasks."""

    adaptation: Adaptation
    returns: np.ndarray  # [K, episodes]: each episode taken, exploration included
    after: dict[int, np.ndarray]  # [K] for each mark N: the return after N episodes
    shown: dict[int, Episodes]  # [K] for each mark: the episodes behind those returns
    env_steps: int
    unstable: int


def adapt_batch(
    learner: Learner[Any],
    env: Env,
    label: Labeller,
    tasks: int,
    marks: Iterable[int],
    seed: np.random.Generator,
    show: Callable[[int, str], None] = lambda episodes, figure: None,
    crew: Crew | None = None,
) -> Curve:
    """Adapt up to the last mark. At each mark, measure one episode without exploration.

    The learner never sees those measured episodes. They start from the same states at every
    mark, and for every learner that is given the same `seed`.
    """
    start_rng, rng = seed.spawn(2)
    measure_seed = seed.integers(2**63)
    adaptation = Adaptation(learner, tasks, start_rng, crew)
    returns, after, shown = [np.zeros((tasks, 0))], {}, {}
    taken = env_steps = unstable = 0

    def play(count: int, rng: np.random.Generator, explore: bool) -> tuple[Episodes, np.ndarray]:
        episodes = rollout(env, adaptation.actor(explore), (tasks, count), rng, explore)
        return jax.device_get(label(episodes))

    for mark in sorted(marks):
        while taken < mark:
            count = min(adaptation.room, mark - taken)
            episodes, rewards = play(count, rng, explore=True)
            adaptation.record(episodes, rewards)
            returns.append(rewards.sum(-1, dtype=float))
            taken += count
            env_steps += int(episodes.valid.sum())
            unstable += int(episodes.unstable.sum())
            show(taken, f"return {returns[-1].mean():.1f}")
        episodes, rewards = play(1, np.random.default_rng(measure_seed), explore=False)
        after[mark] = rewards.sum((1, 2), dtype=float)
        show(taken, f"return {after[mark].mean():.1f}")
        shown[mark] = jax.tree.map(lambda x: x[:, 0], episodes)
    return Curve(adaptation, np.concatenate(returns, 1), after, shown, env_steps, unstable)
