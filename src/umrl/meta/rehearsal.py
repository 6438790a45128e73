"""Learns in imagination what training hardly practised, such as holding a pose.

The policy climbs the reward model's gradient through a few steps of the learned dynamics, from
states that it has really been in. One real episode then judges it.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from umrl.interfaces import Array, EnvSpec
from umrl.meta.memory import Memory
from umrl.meta.repertoire import Repertoire
from umrl.meta.reward_model import RewardModel, describe_steps
from umrl.rl.dynamics import BATCH, Dynamics, fit_dynamics
from umrl.rl.networks import GaussianPolicy, Mlp
from umrl.rl.practice import View

UPDATES, STEPS, STARTS = 40, 10, 64
RECENT = 600  # the real steps from which imagined episodes start
NOISE = 0.05  # so that the policy cannot rely on a flaw in the dynamics
DYNAMICS_RATE = 5e-4
ADAM = optax.adam(1e-3, b2=0.95)


class Rehearsal(NamedTuple):
    dynamics: Dynamics
    task: Array  # what the policy is shown throughout
    policy: GaussianPolicy
    best: GaussianPolicy
    result: Array  # the highest real return; minus infinity before the first
    failures: Array  # to beat it, in a row
    playing: Array  # the next episode is `policy`'s

    @staticmethod
    def blank(dynamics: Dynamics, task: Array, policy: GaussianPolicy) -> "Rehearsal":
        nothing, no = np.zeros((), np.int32), np.zeros((), bool)
        return Rehearsal(dynamics, task, policy, policy, np.float32(-np.inf), nothing, no)

    def judged(self, result: float, luck: float) -> "Rehearsal":
        """The newer policy is taken for the better, unless it falls short by more than luck.

        One that does is rehearsed further all the same, since its steps mend the dynamics.
        """
        return self._replace(
            best=self.policy if result > self.result - luck else self.best,
            result=np.float32(max(result, self.result)),
            failures=np.int32(0 if result > self.result else self.failures + 1),
            playing=np.zeros((), bool),
        )


def rehearse(
    state: Rehearsal,
    view: View,
    model: RewardModel,
    memory: Memory,
    repertoire: Repertoire,
    spec: EnvSpec,
    rng: np.random.Generator,
) -> Rehearsal:
    # Half of each batch comes from training, so that a few new episodes do not erase the rest.
    new = rng.integers(len(memory.pairs), size=(UPDATES, BATCH // 2))
    old = tuple(rng.integers(size, size=new.shape) for size in repertoire.pairs.shape[:2])
    pairs = np.concatenate([memory.pairs[new], repertoire.pairs[old]], 1)
    choices = spec.to_choice(np.concatenate([memory.actions[new], repertoire.actions[old]], 1))
    dynamics = fit_dynamics(state.dynamics, None, pairs, choices, DYNAMICS_RATE)[0]

    starts = rng.choice(memory.pairs[-RECENT:, 0], (UPDATES, STARTS))
    noise = NOISE * rng.standard_normal((UPDATES, STEPS, STARTS, spec.action_size), np.float32)
    mean = _climb(
        state.policy.mean, dynamics, view, state.task, model.traceable(), spec, starts, noise
    )
    policy = GaussianPolicy(mean, state.policy.log_std)
    return state._replace(dynamics=dynamics, policy=policy, playing=np.ones((), bool))


@eqx.filter_jit
def _climb(
    mean: Mlp,
    dynamics: Dynamics,
    view: View,
    task: Array,
    model: RewardModel,
    spec: EnvSpec,
    starts: Array,
    noise: Array,
) -> Mlp:
    def loss(mean: Mlp, starts: Array, noise: Array) -> Array:
        def step(obs: Array, noise: Array) -> tuple[Array, Array]:
            choices = mean(view(task, obs)) + noise
            # The gradient passes through the clip, or an action past its range could never return.
            choices += jax.lax.stop_gradient(choices.clip(-0.999, 0.999) - choices)
            pairs = jnp.stack([obs, dynamics(obs, choices)], 1)
            return pairs[:, 1], model.predict(describe_steps(pairs, spec.to_action(choices)))

        return -jax.lax.scan(step, starts, noise)[1].mean()

    def update(
        state: tuple[Mlp, optax.OptState], batch: tuple[Array, Array]
    ) -> tuple[tuple[Mlp, optax.OptState], None]:
        # Only the gradient's direction is kept, so that one wild batch cannot swamp the rest.
        gradient = jax.grad(loss)(state[0], *batch)
        size = optax.tree.norm(gradient) + 1e-20
        gradient = jax.tree.map(lambda x: jnp.nan_to_num(x / size), gradient)
        change, optimizer = ADAM.update(gradient, state[1])
        return (optax.apply_updates(state[0], change), optimizer), None

    return jax.lax.scan(update, (mean, ADAM.init(mean)), (starts, noise))[0][0]
