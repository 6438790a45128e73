"""Steers the skills by where the body is, for a reward that no one task expresses, such as a lap.

The skills move the practised observations at whatever speed is asked. So the body is planned for
as a point, which takes none of its dynamics, under a network fitted to the real rewards.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from umrl.interfaces import Array, Steering, Wish
from umrl.meta.memory import Memory
from umrl.meta.turn import Turn
from umrl.rl.imagination import World, climb
from umrl.rl.networks import GaussianPolicy, Mlp, descend, make_mlp

UPDATES, BATCH, STARTS, WIDTH, RATE = 800, 64, 32, 32, 1e-2
LEAST_SHARE = 0.1  # of the rewards' changes from step to step, which the moves must explain
SIGHT = 50  # steps
WOBBLE = 0.15  # of a real step around the one asked for, in top speeds
SCATTER = 0.3  # of imagined starts around real places, in spreads, so that it learns to come back
FENCE = 2  # the cost of each spread beyond the places seen, in the rewards' standard deviations


class Route(NamedTuple):
    """A pilot is a network from an observation to what it adds to the task of standing still.

    A route has either a pilot or a turn, and the other is blank.
    """

    trial: Mlp
    best: Mlp
    trial_turn: Turn
    best_turn: Turn
    result: Array = np.float32(-np.inf)  # the real return of `best`
    failures: Array = np.int32(0)  # to beat that, in a row
    playing: Array = np.False_  # the next episode is of `trial`
    leads: Array = np.False_  # `best` is the best behaviour of all

    @staticmethod
    def blank(obs_size: int, task_size: int) -> Route:
        pilot = make_mlp(np.random.default_rng(0), obs_size, WIDTH, task_size, output_gain=0)
        turn = Turn.blank(obs_size, task_size)
        return Route(pilot, pilot, turn, turn)

    @property
    def turns(self) -> bool:
        return bool(self.trial_turn.picking.any())

    def best_shown(self, task: Array, obs: Array) -> tuple[Array, Array]:
        """The task and the observation for the skills."""
        return self.best_turn.shown(task + self.leads * self.best(obs), obs, self.leads)

    def trial_shown(self, task: Array, obs: Array) -> tuple[Array, Array]:
        return self.trial_turn.shown(task + self.playing * self.trial(obs), obs, self.playing)

    def keeping_to_best(self) -> Route:
        return self._replace(trial=self.best, trial_turn=self.best_turn, playing=self.leads)

    def judged(self, result: float) -> Route:
        state = self._replace(playing=np.False_)
        if result <= self.result:
            return state._replace(failures=np.int32(self.failures + 1))
        state = state._replace(best=self.trial, best_turn=self.trial_turn)
        return state._replace(result=np.float32(result), failures=np.int32(0))


def at_speed(family: Steering, obs_size: int, speed: Array = 0) -> Array:
    """The task of changing the practised observations by this much a step."""
    changes = obs_size + np.array(family.practised())
    return family.aim(Wish(changes, speed + np.zeros(len(changes)), np.zeros(len(changes))))


def pays_for_moves(family: Steering, memory: Memory) -> bool:
    """If only the place matters, the best route is to go there and stay, which is one task.

    From one step to the next the place hardly changes, and a gait changes the move a lot.
    """
    before, after = memory.pairs[..., family.practised()].astype(float).swapaxes(0, 1)
    context = np.hstack([np.ones_like(after[:, :1]), after, after - before])[1:]
    columns = np.einsum("ni,nj->nij", np.diff(after - before, axis=0), context)
    columns, changes = columns.reshape(len(context), -1), np.diff(memory.rewards.astype(float))
    misses = changes - columns @ np.linalg.lstsq(columns, changes)[0]
    return bool(np.abs(misses).sum() < (1 - LEAST_SHARE) * np.abs(changes).sum())


def plan_route(family: Steering, memory: Memory, starts: Array, rng: np.random.Generator) -> Mlp:
    """A pilot for episodes that open at `starts` [N, O]."""
    obs_size, size = memory.pairs.shape[-1], len(family.practised())
    picking = np.eye(obs_size)[:, family.practised()]
    before, after = (memory.pairs @ picking).swapaxes(0, 1)
    centre, spread = after.mean(0), after.std(0).mean() or 1
    top = np.quantile(np.linalg.norm(after - before, axis=1), 0.99) or 1
    places, moves, openings = (after - centre) / spread, (after - before) / top, starts @ picking
    rewards = (memory.rewards - np.median(memory.rewards)) / (memory.rewards.std() or 1)

    rows = rng.integers(len(places), size=(UPDATES, BATCH))
    reward = make_mlp(rng, size * (2 * size + 3), WIDTH, 1, output_gain=0)
    reward = _fit(reward, places[rows], moves[rows], rewards[rows])
    point = Point(reward, rewards.max(), np.quantile(places, [0, 1], axis=0), top / spread)
    pilot = _steer(
        point,
        make_mlp(rng, size, WIDTH, size, output_gain=0.01),
        make_mlp(rng, size, WIDTH, 1, smooth=True, output_gain=0),
        rng.normal(rng.choice(places, (UPDATES, STARTS)), SCATTER),
        (rng.choice(openings if len(openings) else before[:1], STARTS) - centre) / spread,
        rng.integers(2**31),
    )
    # The scales are folded into its first and last layers, so that it needs nothing beside it.
    (first, middle, last), biases = jax.device_get((pilot.weights, pilot.biases))
    tasks = [at_speed(family, obs_size, speed) for speed in top * np.eye(size)]
    changes = np.array(tasks) - at_speed(family, obs_size)
    weights = [picking @ first / spread, middle, last @ changes]
    biases = [biases[0] - centre @ first / spread, biases[1], biases[2] @ changes]
    return jax.tree.map(np.float32, Mlp(weights, biases, smooth=False))


class Point(NamedTuple):
    """Its place is in spreads from the centre, and its move in top speeds."""

    reward: Mlp
    most: Array  # the best real reward
    box: Array  # [2, size]: the places seen
    stride: Array  # the top speed, in spreads

    def step(self, place: Array, move: Array) -> tuple[Array, Array, Array]:
        place += self.stride * move
        inside = place.clip(*self.box)
        rewards = jnp.minimum(_pay(self.reward, inside, move.clip(-1, 1)), self.most)
        return place, rewards - FENCE * jnp.abs(place - inside).sum(-1), jnp.ones_like(rewards)


def _pay(reward: Mlp, places: Array, moves: Array) -> Array:
    """Radii, bearings and speeds along a path are products, which a network learns slowly."""
    signals = jnp.concatenate([places, 2 * moves], -1)
    left, right = np.triu_indices(signals.shape[-1])
    return reward(jnp.concatenate([signals, signals[:, left] * signals[:, right]], -1))[:, 0]


@jax.jit
def _fit(reward: Mlp, places: Array, moves: Array, rewards: Array) -> Mlp:
    def loss(reward: Mlp, places: Array, moves: Array, rewards: Array) -> Array:
        return jnp.hypot(_pay(reward, places, moves) - rewards, 0.05).mean()

    return descend(loss, reward, (places, moves, rewards), optax.linear_schedule(RATE, 0, UPDATES))


@jax.jit
def _steer(
    point: Point, pilot: Mlp, critic: Mlp, starts: Array, openings: Array, seed: Array
) -> Mlp:
    def value(critic: Mlp, place: Array) -> Array:
        return 0.3 * SIGHT * critic(place)[..., 0]

    world = World(lambda place: place, point.step, value, 1 - 1 / SIGHT, SIGHT)
    policy = GaussianPolicy(pilot, jnp.full(starts.shape[-1], np.log(WOBBLE)))
    return climb(world, policy, critic, starts, openings, RATE, jax.random.key(seed))[0].mean
