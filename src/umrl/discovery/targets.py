"""The tasks of slow discovery: goals, speeds and directions in a few observations at a time.

A task names a few *signals* (the O observations, then their O changes in a step) and a target for
each. Every kind comes down to a *wanted step*: towards the goal, or at the speed. A direction is a
speed that is out of reach. The policy is shown that step and is paid for taking it, so what it
learns on one kind of task serves the others.
"""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from umrl.interfaces import Array, Episodes, Wish

MAX_SIGNALS = 3
PRACTISED = 0.3  # of the tasks
HURRY = 0.3
FAST = 4  # units a step


class Targets(eqx.Module):
    """A task is [4 O]: 1 for each signal that it names, then the targets.

    When adapting, 2 + j names a goal that is measured from observation j.
    """

    invented: ClassVar[bool] = True
    unit: Array  # [O]: what one random step changes each observation by
    gain: Array  # [O]: the share of the way to a goal that one step should cover
    centre: Array  # [2 O]: of the targets
    span: Array  # [2 O]: how far from the centre they go
    slowness: Array  # [O]: the spread of each observation, in random steps
    chance: Array  # [2 O]: that a task is built around each signal
    posture: Array  # [O]: where episodes start
    rates: Array  # [O]: 1 for a speed whose position is not observed. Its value is its step
    topples: Array  # []: 1 if the body must keep its balance while it travels
    effort: float = eqx.field(static=True)
    poise: float = eqx.field(static=True)

    @property
    def foresight(self) -> Array:
        """A fall pays for a while before it ends the episode."""
        return 1 + self.topples

    def place(self) -> list[int]:
        chance = np.asarray(self.chance)[: len(self.unit)]
        likeliest = np.argsort(-chance, kind="stable")[:MAX_SIGNALS]
        return sorted(likeliest[chance[likeliest] > chance.max() / 3].tolist())

    def practised(self) -> list[int]:
        return np.flatnonzero(np.asarray(self.chance).reshape(2, -1).sum(0) > PRACTISED).tolist()

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return self._draw(rng, count, self.chance, self.span)

    def tour(self, rng: np.random.Generator, count: int, steps: float) -> Array:
        """Goals in the slowest observations, none farther out than the agent can get in time."""
        goals, speeds = np.split(np.asarray(self.span), 2)
        chance = np.asarray(self.chance) * np.repeat([1, 0], len(goals))
        span = np.tile(np.minimum(goals, speeds * steps), 2)
        return self._draw(rng, count, (chance / chance.max()) ** 2, span)

    def _draw(self, rng: np.random.Generator, count: int, chance: Array, span: Array) -> Array:
        size, chance = len(self.unit), np.asarray(chance, float)
        leaders = rng.choice(2 * size, count, p=chance / chance.sum())
        # A reward seldom asks for x without y. What is alike in kind and slowness goes together.
        pace = np.log(np.tile(self.slowness, 2) + 1e-9)
        alike = np.exp(-((pace - pace[leaders, None]) ** 2) / 0.3) * (chance > 0)
        alike *= np.arange(2 * size) // size == leaders[:, None] // size
        claim = 0.9 * alike - rng.random(alike.shape)
        claim[np.arange(count), leaders] = 1
        named = (claim > 0) & (np.argsort(np.argsort(-claim)) < MAX_SIGNALS)

        direction = rng.standard_normal(named.shape) * named
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        reach = rng.random((count, 1))
        reach = np.choose(rng.choice(3, (count, 1), p=[0.3, 0.5, 0.2]), [reach**2, reach, 1])
        targets = np.asarray(self.centre) + np.asarray(span) * reach * direction
        return np.concatenate([named, named * targets], 1, dtype=np.float32)

    def wanted(self, task: Array, obs: Array) -> tuple[Array, Array]:
        """Which observations the task names, and the step that it wants of them, in units."""
        has_goal, has_speed, goal, speed = jnp.split(task, 4, -1)
        anchors = jnp.broadcast_to(has_goal - 2, obs.shape).astype(int)
        goal += (anchors >= 0) * jnp.take_along_axis(obs, anchors.clip(0), -1, mode="clip")
        has_goal = jnp.minimum(has_goal, 1)
        named = jnp.maximum(has_goal, has_speed)
        step = (has_goal * self.gain * (goal - self._origin(obs)) + has_speed * speed) / self.unit
        top = self.span[len(self.unit) :] / self.unit
        limit = (named * top).max(-1, keepdims=True)
        return named, step * jnp.minimum(1, limit / (_length(step)[..., None] + 1e-9))

    def _origin(self, obs: Array) -> Array:
        """What a step is measured from."""
        return obs * (1 - self.rates)

    def cue(self, task: Array, obs: Array) -> Array:
        named, step = self.wanted(task, obs)
        # The step to a goal is about to shrink, so the policy must brake where a speed would not.
        kinds = task[..., : 2 * len(self.unit)].reshape(*task.shape[:-1], 2, -1).max(-1)
        return jnp.concatenate([named, step, 2 * jnp.minimum(kinds, 1)], -1)

    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]:
        """How much nearer to the wanted step it came than by standing still."""
        named, step = self.wanted(task, episodes.obs)
        taken = named * (episodes.next_obs - self._origin(episodes.obs)) / self.unit
        effort = (episodes.choices.clip(-1, 1) ** 2).mean(-1)
        # In full for a goal, this would pay the same for arriving late as for arriving at once.
        credit = 1 - HURRY * task[: len(self.unit)].max()
        rewards = credit * _length(step) - _length(step - taken) - self.effort * effort
        # Errors grow with the speed. Unweighted, those of fast tasks would drown the slow tasks'.
        rewards /= 1 + _length(step) / FAST
        # A body that travels by falling over cannot get up for its next task. Where falls end the
        # episode they cost enough, and this would only keep it from a gait.
        bodily = (self.slowness > 0) & (self.slowness < self.slowness.max() / 2.5)
        drift = _length(bodily * (episodes.next_obs - self.posture) / self.unit)
        rewards -= self.poise * (1 - self.topples) * drift * ~(named * bodily).any()
        return rewards, jnp.zeros(rewards.shape, bool)

    def plain(self) -> Goals:
        return Goals(self)

    def aim(self, wish: Wish) -> Array:
        wish = self._as_practised(wish)
        centre, span = np.asarray(self.centre)[wish.signals], np.asarray(self.span)[wish.signals]
        endless, is_goal = wish.slope != 0, wish.signals < len(self.unit)
        # More is better: ask for the top speed, or for a goal well beyond the farthest place yet.
        reached = np.linalg.norm((wish.target - centre) / span * endless * is_goal)
        way = wish.slope / (np.linalg.norm(wish.slope / span) or 1)
        target = np.where(endless, centre + way * (1 + reached * is_goal), wish.target)
        task = np.zeros((2, len(self.span)), np.float32)
        task[0, wish.signals], task[1, wish.signals] = 2 + wish.anchors, target
        return task.ravel()

    def _as_practised(self, wish: Wish) -> Wish:
        """Rates are practised alone, and never by their changes, for which it stands still."""
        size = len(self.unit)
        of_rate = np.asarray(self.rates)[wish.signals % size] > 0
        if (rate := of_rate & (wish.signals < size)).any():
            return Wish(*(x[rate] for x in np.broadcast_arrays(*wish)))
        signals = wish.signals - size * of_rate
        return Wish(signals, wish.target * ~of_rate, wish.slope * ~of_rate, wish.anchors)

    def vary(self, task: Array, rng: np.random.Generator) -> Array:
        named, targets = np.split(np.asarray(task), 2)
        size = np.exp(rng.uniform(np.log(0.02), np.log(0.5)))
        change = size * np.asarray(self.span) * rng.standard_normal(len(targets))
        return np.concatenate([named, targets + (named > 0) * change], dtype=np.float32)


class Goals(eqx.Module):
    """Its goals as a user would set them: minus the distance, in units, with no shaping."""

    invented: ClassVar[bool] = True
    targets: Targets

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return self.targets.tour(rng, count, np.inf)

    def label(self, task: Array, episodes: Episodes) -> tuple[Array, Array]:
        named, _, goal, _ = jnp.split(task, 4)
        distance = _length(named * (episodes.next_obs - goal) / self.targets.unit)
        return -distance, jnp.zeros(distance.shape, bool)


def _length(vectors: Array) -> Array:
    return jnp.sqrt((vectors**2).sum(-1) + 1e-12)  # which has a slope even at zero
