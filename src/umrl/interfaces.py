"""What the stages hand each other.

Shapes: T steps, O observations, A actions, K tasks, E episodes a task.
`spec.py` says how a choice differs from an action.
"""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from umrl.spec import Array as Array
from umrl.spec import EnvSpec

type Metrics = dict[str, Any]


class Episodes(NamedTuple):
    """Experience without reward, padded to T steps. Any leading axes index the episodes."""

    path: Array  # [..., T + 1, O]; the last observation repeats after an early end
    choices: Array  # [..., T, A]
    actions: Array  # [..., T, A]
    valid: Array  # [..., T]; false on padding
    terminated: Array  # [...]; it reached an ending, which a time limit is not
    unstable: Array  # [...]; the simulation blew up, and that step was dropped
    extras: dict[str, Array]  # [..., T, ...] each; for tasks, never for policies

    @property
    def obs(self) -> Array:
        return self.path[..., :-1, :]

    @property
    def next_obs(self) -> Array:
        return self.path[..., 1:, :]

    @property
    def lengths(self) -> Array:
        return self.valid.sum(-1)

    def pairs(self, *index: Array) -> Array:
        """[..., 2, O]: the observations before and after the steps at (episodes..., steps)."""
        *episodes, steps = (np.expand_dims(axis, -1) for axis in index)
        return self.path[*episodes, steps + np.arange(2)]

    def steps(self, rows: Array, steps: Array) -> Episodes:
        """Those steps of episodes [E], each as an episode of one step, which a task can label."""
        horizon = self.valid.shape[1]
        last = (steps + 1 == horizon) | ~self.valid[rows, (steps + 1) % horizon]
        at = rows[..., None], steps[..., None]
        return Episodes(
            self.path[at[0], at[1] + np.arange(2)],
            self.choices[at],
            self.actions[at],
            self.valid[at],
            self.terminated[rows] & last,
            last & False,
            {name: values[at] for name, values in self.extras.items()},
        )

    @classmethod
    def blank(cls, spec: EnvSpec, *shape: int) -> Episodes:
        """Episodes of no steps, to be filled in."""
        return cls(
            path=np.zeros((*shape, spec.horizon + 1, spec.obs_size), np.float32),
            choices=np.zeros((*shape, spec.horizon, spec.action_size), np.float32),
            actions=np.zeros((*shape, spec.horizon, spec.action_size), np.float32),
            valid=np.zeros((*shape, spec.horizon), bool),
            terminated=np.zeros(shape, bool),
            unstable=np.zeros(shape, bool),
            extras={},
        )


class Actor(Protocol):
    """A pytree that maps observations and standard normal noise to choices.

    `step` counts from the start of the episode. Its best behaviour, a function of the observation
    alone, is asked for with zero noise and a `step` of None.
    """

    def __call__(self, obs: Array, noise: Array, step: Array | None) -> Array: ...


class TaskFamily(Protocol):
    """A pytree that draws tasks, each a vector, and labels episodes for them."""

    @property
    def invented(self) -> bool:
        """Whether the reward's zero is arbitrary, so that ending early must not pay."""

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """[count, task size]."""

    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]:
        """One task's reward for each step, and whether that step ends the episode: [..., T].

        Each depends on its own step alone, since steps are also labelled apart.
        """


def extras_of(family: TaskFamily | None) -> tuple[str, ...]:
    """The extras, each a number a step, that a family lists as `extras` because it reads them."""
    return getattr(family, "extras", ())


def foresight_of(family: TaskFamily) -> Array:
    """How many times as far ahead as usual PPO should look, if a family gives a `foresight`."""
    return getattr(family, "foresight", 1)


@runtime_checkable
class Steering(Protocol):
    """What a task family may add, so that a policy learns its tasks quickly and can be aimed."""

    def place(self) -> list[int]:
        """The few observations that its tasks are mostly about, as rewards usually are."""

    def practised(self) -> list[int]:
        """The observations, if any, that get so much of the practice that aiming at them works."""

    def cue(self, task: Array, obs: Array) -> Array:
        """What a policy is told of its task: [..., any size], of the order of 1."""

    def aim(self, wish: Wish) -> Array:
        """The task that comes nearest to the wish."""

    def vary(self, task: Array, rng: np.random.Generator) -> Array:
        """A task like this one."""

    def tour(self, rng: np.random.Generator, count: int, steps: float) -> Array:
        """Tasks that show the start's surroundings, if each is run for this many steps."""


class Wish(NamedTuple):
    """What a reward asks of the signals: the O observations, then their O changes in a step."""

    signals: Array  # [few] indices
    target: Array  # [few]: the best value of each; where it has a slope, the best yet seen
    slope: Array  # [few]: the reward for a unit more, if no best value is in sight
    anchors: Array = -1  # [few]: the observation from which each target is measured, or -1


class Snapshots(NamedTuple):
    """Where N fixed skills went, without noise, at S moments of their training."""

    env_steps: Array  # [S]: taken until then
    paths: Array  # [S, N, points, 2]: on the plane
    ends: Array  # [S, N, features]


class Discovered(NamedTuple):
    """What discovery hands to a meta-learner."""

    tasks: TaskFamily
    skills: Any = None  # a pytree that maps (skill, obs, noise) to choices
    experience: Episodes | None = None
    experience_skills: Array = None  # [episodes, skill size]: the skill behind each episode
    plane: Array = None  # [2]: the observations on which to draw the experience
    snapshots: Snapshots | None = None


class Learner[State](Protocol):
    """A pytree that adapts to one task. Its methods are pure.

    `act` is compiled and batched over tasks. `update` is called for each task, on the host.
    """

    @property
    def episodes_per_update(self) -> int:
        """It takes this many episodes between updates, so they may run side by side."""

    def start(self, rng: np.random.Generator) -> State:
        """Its state before any reward."""

    def act(self, state: State, obs: Array, noise: Array, step: Array | None) -> Array:
        """Choices [..., A] for observations [..., O], as an `Actor` gives them."""

    def update(self, state: State, episodes: Episodes, rewards: Array) -> State:
        """Learn from [episodes_per_update] episodes; in a part batch, some have no steps."""


@runtime_checkable
class Modelling(Protocol):
    """What a learner adds if it fits a model to the rewards."""

    def explained(self, state: Any) -> float | None:
        """The share of the rewards' variation that its model explains; None if it has none yet."""

    def memory(self) -> Episodes:
        """Experience from training, for a reward function to label."""

    def relabelled(self, rewards: Array, rng: np.random.Generator) -> Any:
        """Its state from the labels of `memory()`, with no episode taken."""


@runtime_checkable
class Studying(Protocol):
    """What a learner adds if it can learn from episodes that it did not take."""

    def study(self, state: Any, episodes: Episodes, rewards: Array) -> Any:
        """Learn from any number of them, [E]."""


class Trainer[State](Protocol):
    """A stage of training, cut into rounds. Every environment resets between two rounds."""

    def init(self, rng: np.random.Generator) -> State:
        """A pytree of arrays. It simulates nothing, so it also serves to read a checkpoint."""

    def advance(
        self, state: State, env: Any, index: int, rng: np.random.Generator
    ) -> tuple[State, Metrics]:
        """Run round `index`. The metrics hold at least its `env_steps` and `episodes`."""

    def converged(self, history: list[Metrics]) -> bool:
        """Whether to stop before the budget is spent."""


class Discovery[State](Trainer[State], Protocol):
    def discovered(self, state: State) -> Discovered: ...


class MetaTrainer[State](Trainer[State], Protocol):
    def learner(self, state: State) -> Learner[Any]: ...
