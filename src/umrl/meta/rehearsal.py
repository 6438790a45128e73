"""Learns in imagination what no task achieves, such as holding a pose or swinging up.

One real episode then judges the policy, and its steps mend the models.
"""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array
from umrl.meta.formula import as_formula
from umrl.meta.landmarks import Landmarks
from umrl.meta.memory import Memory
from umrl.meta.repertoire import Repertoire
from umrl.meta.residual import fit_residual
from umrl.meta.reward_model import RewardModel, describe_steps
from umrl.meta.world import Scene, fit_ending, imagine, sight
from umrl.rl.dynamics import BATCH, Dynamics, fit_dynamics
from umrl.rl.networks import GaussianPolicy, Mlp, make_mlp
from umrl.rl.practice import View
from umrl.spec import EnvSpec

UPDATES, STARTS = 800, 32
RECENT = 600  # the real steps from which imagined episodes start
DYNAMICS_RATES = 1e-3 * np.sin(np.linspace(0.05, 3.1, 400), dtype=np.float32)  # one for each update
ENDING_UPDATES = 600
WIDTH, RATE = 64, 3e-3
MARGIN = 0.1  # of an observation's range, by which imagination may leave it
LUCK = 3  # standard deviations of a start's value


class Experience(NamedTuple):
    memory: Memory
    repertoire: Repertoire
    landmarks: Landmarks


class Rehearsal(NamedTuple):
    dynamics: Dynamics
    ending: Mlp
    critic: Mlp
    task: Array  # what the policy is shown throughout
    policy: GaussianPolicy  # the one that climbs
    best: GaussianPolicy
    proven: GaussianPolicy  # the last `best` to hold up in a second episode
    tried: Array  # for each reflex
    shift: Array = None  # [O]: of the posture, as last tried
    result: Array = np.float32(-np.inf)  # the real return to beat
    proof: Array = np.float32(-np.inf)  # the mean return of `proven`
    luck: Array = np.float32(0)  # how much a return may owe to where its episode started
    shortfalls: Array = np.int32(0)  # episodes in a row in which the model's task fell far short
    failures: Array = np.int32(0)  # to beat `result`, in a row
    playing: Array = np.False_  # the next episode is a trial
    repeating: Array = np.False_  # and it is the second of `best`
    repeated: Array = np.False_

    @staticmethod
    def blank(dynamics: Dynamics, task: Array, policy: GaussianPolicy, reflexes: int) -> Rehearsal:
        rng, size = np.random.default_rng(0), len(dynamics.unit)
        ending, critic = (
            make_mlp(rng, size, WIDTH, 1, smooth=smooth, output_gain=0) for smooth in (False, True)
        )
        tried, shift = np.zeros(reflexes, bool), np.zeros(size, np.float32)
        return Rehearsal(dynamics, ending, critic, task, policy, policy, policy, tried, shift)

    def judged(self, trial: GaussianPolicy, result: float) -> Rehearsal:
        """The newer policy is taken for the better, unless it falls short by more than luck."""
        state = self._replace(playing=np.False_, repeating=np.False_)
        if self.repeating:
            mean = np.float32((self.result + result) / 2)
            if mean >= self.proof - self.luck:
                state = state._replace(proven=self.best, proof=mean)
            return state._replace(best=state.proven, result=state.proof, repeated=np.True_)
        if result > self.result - self.luck:
            state = state._replace(best=trial, repeated=np.False_)
        return state._replace(
            result=np.float32(max(result, self.result)),
            failures=np.int32(0 if result > self.result else self.failures + 1),
        )


def rehearse(
    state: Rehearsal,
    view: View,
    model: RewardModel,
    seen: Experience,
    spec: EnvSpec,
    rng: np.random.Generator,
) -> Rehearsal:
    memory, repertoire, landmarks = seen
    pairs = repertoire.pairs.reshape(-1, 2, spec.obs_size)
    actions = repertoire.actions.reshape(-1, spec.action_size)
    dynamics = _mend(state.dynamics, memory, pairs, actions, spec, rng)

    endings, ending = np.concatenate([landmarks.endings, memory.pairs[memory.ended]]), None
    pools = [memory.pairs[-RECENT:, 0], pairs[:, 0], landmarks.starts, endings[:, 0]]
    if len(endings):
        over, going = (_mix(x, ENDING_UPDATES, rng) for x in ([endings[:, 1]], pools))
        ending = fit_ending(state.ending, view.normalizer, over, going)

    visited = np.concatenate([pairs[:, 1], memory.pairs[:, 1], landmarks.starts, endings[:, 1]])
    margin = MARGIN * np.ptp(visited, axis=0)
    box = np.stack([visited.min(0) - margin, visited.max(0) + margin])
    ordinary = ~memory.ended | memory.ended.all()
    limits = np.quantile(memory.rewards[ordinary], [0, 1])
    limits += np.array([-1, 1]) * np.ptp(limits)
    rewards = model.predict(describe_steps(pairs, actions).astype(float)).clip(*limits)
    zero = rewards.mean()
    usual, bonus = (zero, model.bonus) if ending else (0, 0)  # without endings, neither matters
    unit = max(rewards.std(), np.ptp(limits) / 30) + abs(bonus / sight(spec) - usual) or 1
    scaled = (np.float32(x / unit) for x in (limits - zero, usual, bonus))
    formula, residual = as_formula(model, zero, unit), None
    if not model.complete:
        steps = describe_steps(memory.pairs[ordinary], memory.actions[ordinary])
        misses = memory.rewards[ordinary] - model.predict(steps.astype(float))
        residual = fit_residual(steps, misses / unit, rng)
    scene = Scene(view, state.task, dynamics, box, ending, formula, residual, *scaled)

    starts = _mix(pools, UPDATES, rng)
    openings = _mix([landmarks.starts], 1, rng)[0] if len(landmarks.starts) else starts[0]
    rate, seed = np.float32(RATE / (1 + state.failures)), np.int32(rng.integers(2**31))
    networks = state.policy, state.critic
    policy, critic, spread = imagine(scene, *networks, starts, openings, rate, seed, spec)
    return state._replace(
        dynamics=dynamics,
        ending=ending or state.ending,
        critic=critic,
        policy=policy,
        luck=np.float32(LUCK * unit * spread),
        playing=np.True_,
    )


def _mend(
    dynamics: Dynamics,
    memory: Memory,
    pairs: Array,
    actions: Array,
    spec: EnvSpec,
    rng: np.random.Generator,
) -> Dynamics:
    """Half of each batch comes from training, so that a few new episodes do not erase the rest."""
    shape = len(DYNAMICS_RATES), BATCH // 2
    new, old = (rng.integers(len(x), size=shape) for x in (memory.pairs, pairs))
    rows = np.concatenate([new, len(memory.pairs) + old], 1)
    pairs, actions = (
        np.concatenate(x)[rows] for x in ((memory.pairs, pairs), (memory.actions, actions))
    )
    return fit_dynamics(dynamics, None, pairs, spec.to_choice(actions), DYNAMICS_RATES)[0]


def _mix(pools: list[Array], batches: int, rng: np.random.Generator) -> np.ndarray:
    """Batches of STARTS observations, to which each pool that has any gives equally."""
    pools = [pool for pool in pools if len(pool)]
    drawn = [rng.choice(pool, (batches, STARTS)) for pool in pools]
    return np.choose(np.arange(STARTS)[:, None] % len(pools), drawn)
