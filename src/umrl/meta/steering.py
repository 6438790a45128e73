"""Gets more from a large body's skills without retraining them: by a route, a turn or a posture.

A small body needs none of them, since its dynamics are learned well enough to rehearse in.
"""

from typing import NamedTuple

import numpy as np

from umrl.interfaces import Array, Steering, Wish
from umrl.meta.belief import Belief
from umrl.meta.posture import find_shift, is_new, shifted
from umrl.meta.reflexes import is_small
from umrl.meta.route import at_speed, pays_for_moves, plan_route
from umrl.meta.turn import plan_turn
from umrl.rl.networks import GaussianPolicy, Normalizer
from umrl.rl.practice import View
from umrl.rl.rotations import find_quaternions
from umrl.spec import EnvSpec


class Helm(NamedTuple):
    """Its trials give the belief that will play them, or None if they are not due."""

    family: Steering
    normalizer: Normalizer
    obs_size: int

    @property
    def stay(self) -> Array:
        return at_speed(self.family, self.obs_size)

    @property
    def _sees_place(self) -> bool:
        """Otherwise the practised observations are speeds."""
        return bool((at_speed(self.family, self.obs_size, 1) != self.stay).any())

    def try_route(
        self, state: Belief, wish: Wish | None, starts: Array, rng: np.random.Generator
    ) -> Belief | None:
        """First once a task has been tried, and from then on without a wish."""
        if not self._sees_place or state.route.turns:
            return None
        memory = state.memory.filled()
        unsolved = not state.guess.complete and state.record.tries.any()
        due = wish and self._is_travel(wish) and unsolved and pays_for_moves(self.family, memory)
        if not due and np.isinf(state.route.result):
            return None
        pilot = plan_route(self.family, memory, starts, rng)
        route = state.route._replace(trial=pilot, playing=np.True_)
        return state.trying(self.stay)._replace(route=route)

    def try_turn(self, state: Belief, wish: Wish | None, usual: Array) -> Belief | None:
        """First if the wish is about the body's quaternion, then while the yaw explains enough."""
        practised, route = np.array(self.family.practised()), state.route
        first = np.isinf(route.result)
        named = wish.signals if first and wish and not self._is_travel(wish) else ()
        if len(practised) != 2 or not (route.turns or len(named)):
            return None
        before, after = usual.reshape(-1, 2, self.obs_size).swapaxes(0, 1)
        fours = find_quaternions(after)
        if not fours or not (route.turns or np.isin(named, np.r_[fours[0]]).any()):
            return None
        moves = (after - self._sees_place * before)[:, practised]
        hurry = Wish(practised + self._sees_place * self.obs_size, np.zeros(2), np.eye(2)[0])
        walk = (self.family.aim(hurry) - self.stay) / 2
        if not (turn := plan_turn(fours[0], state.memory.filled(), after, moves, walk)):
            return None
        route = route._replace(trial_turn=turn, playing=np.True_)
        return state.trying(self.stay)._replace(route=route)

    def try_posture(
        self, state: Belief, wish: Wish, policy: GaussianPolicy, usual: Array
    ) -> Belief | None:
        """Before any rehearsal, which then goes on from it, and again if the wish changes."""
        last = state.rehearsal
        due = np.isinf(last.result) or (last.shift.any() and not last.failures)
        if not due or self._is_travel(wish):
            return None
        shift = find_shift(wish, self.family.practised(), usual, state.memory.filled().pairs)
        if not is_new(shift, last.shift, self.normalizer):
            return None
        policy = shifted(policy, self.normalizer, shift)
        trial = last._replace(task=self.stay, policy=policy, shift=shift, playing=np.True_)
        return state.playing(trial)

    def _is_travel(self, wish: Wish) -> bool:
        """At least half of its signals are the practised observations, or their changes."""
        return bool(np.isin(wish.signals % self.obs_size, self.family.practised()).mean() >= 0.5)


def find_helm(view: View, spec: EnvSpec) -> Helm | None:
    if is_small(spec) or not isinstance(view.family, Steering) or not view.family.practised():
        return None
    return Helm(view.family, view.normalizer, spec.obs_size)
