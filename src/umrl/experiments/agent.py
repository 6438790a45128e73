"""Adaptation one step at a time, for a loop or a robot of the user's own."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from umrl.envs.rollout import on_host
from umrl.errors import UmrlError, UmrlWarning
from umrl.experiments.adaptation import Adaptation
from umrl.experiments.policy import Policy, as_vectors
from umrl.interfaces import Actor, EnvSpec, Episodes, Learner
from umrl.tasks.user import check_reward

NO_SIGNAL = (
    "the reward gave no signal: it was the same at every step, so nothing was learned. Give a "
    "reward that varies with what the agent does, or more episodes"
)
POOR_FIT = 0.5


def warn_of_poor_fit(explained: float | None, stacklevel: int) -> bool:
    if poor := explained is not None and explained < POOR_FIT:
        message = (
            f"the reward model explains only {max(explained or 0, 0):.0%} of this reward, so it is "
            "learned by trial and error. Expect that to take 20 to 100 episodes, or more"
        )
        warnings.warn(message, UmrlWarning, stacklevel=stacklevel + 1)
    return poor


class Proposal(NamedTuple):
    obs: np.ndarray
    choice: np.ndarray
    action: np.ndarray
    explored: bool


class Agent:
    """Call `act`, apply the action, then call `observe`. It learns between episodes.

    An episode longer than the run's horizon is learned from in pieces of that length.
    """

    _steps: int
    _explored: bool

    def __init__(self, learner: Learner[Any], spec: EnvSpec, rng: np.random.Generator) -> None:
        self.returns: list[float] = []
        """The return of each episode that has ended."""
        self._spec = spec
        start_rng, self._rng = rng.spawn(2)
        self._adaptation = Adaptation(learner, 1, start_rng)
        self._actors: dict[bool, Actor] = {}
        self._proposal: Proposal | None = None
        self._return: float | None = None  # None between episodes
        self._warned = False
        self._start_piece()

    @property
    def policy(self) -> Policy:
        """Its best behaviour now, frozen."""
        adaptation = self._adaptation
        return Policy(adaptation.learner, adaptation.states(explore=False)[0], self._spec)

    @property
    def explained(self) -> float | None:
        """The share of the rewards' variation that its reward model explains, if it has one."""
        return self._adaptation.explained(0)

    def act(self, obs: ArrayLike, explore: bool = True) -> np.ndarray:
        """The action for a raw observation, in the actuators' units."""
        obs = _one_vector(obs, self._spec.obs_size, "the observation")
        if explore not in self._actors:
            self._actors[explore] = on_host(self._adaptation.actor(explore))
        shape = (1, 1, self._spec.action_size)
        noise = self._rng.standard_normal(shape, np.float32) if explore else np.zeros(shape, "f4")
        step = np.int32(self._steps) if explore else None
        choice = self._actors[explore](obs[None], noise, step)[0]
        self._proposal = Proposal(obs, choice, self._spec.to_action(choice), explore)
        return self._proposal.action.copy()

    def observe(
        self,
        next_obs: ArrayLike,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        *,
        action: ArrayLike | None = None,
    ) -> None:
        """What followed the last `act`. Give `action` if another than the proposed was applied."""
        if self._proposal is None:
            raise UmrlError("observe has no action to go with; call act before each observe")
        obs, choice, applied, explored = self._proposal
        next_obs = _one_vector(next_obs, self._spec.obs_size, "next_obs")
        reward = check_reward(reward, "the reward is")
        if action is not None:
            action = _one_vector(action, self._spec.action_size, "the action")
            choice = np.where(action == applied, choice, self._spec.to_choice(action))
            applied = action
        piece, t = self._piece, self._steps
        piece.path[0, 0, t], piece.path[0, 0, t + 1] = obs, next_obs
        piece.choices[0, 0, t], piece.actions[0, 0, t] = choice, applied
        piece.valid[0, 0, t], piece.terminated[0, 0] = True, terminated
        self._rewards[0, 0, t] = reward
        self._steps, self._proposal = t + 1, None
        self._explored |= explored
        self._return = (self._return or 0.0) + reward
        if terminated or truncated:
            self.end_episode()
        elif self._steps == self._spec.horizon:
            self._end_piece()

    def end_episode(self) -> None:
        """Abandon the episode midway. It counts, and its steps so far are learned from."""
        if self._return is not None:
            self.returns.append(self._return)
        self._return = self._proposal = None
        self._end_piece()

    def _start_piece(self) -> None:
        self._piece = Episodes.blank(self._spec, 1, 1)
        self._rewards = np.zeros(self._piece.valid.shape)
        self._steps, self._explored = 0, False

    def _end_piece(self) -> None:
        piece, rewards, steps, explored = self._piece, self._rewards, self._steps, self._explored
        self._start_piece()
        # Episodes of its best behaviour are measurements: they are counted, and teach nothing.
        if not explored:
            return
        piece.path[0, 0, steps:] = piece.path[0, 0, steps]
        updating = self._adaptation.room == 1
        self._adaptation.record(piece, rewards)
        # Made now, so that the first step of the next episode is as quick as any other.
        self._actors = {True: on_host(self._adaptation.actor(True))}
        if not self._adaptation.signal[0]:
            if updating:
                warnings.warn(NO_SIGNAL, UmrlWarning, stacklevel=3)
        elif len(self.returns) >= 3 and not self._warned:
            self._warned = warn_of_poor_fit(self.explained, stacklevel=3)


def _one_vector(values: ArrayLike, size: int, what: str) -> np.ndarray:
    rows = as_vectors(values, size, what)
    if len(rows) != 1:
        raise UmrlError(f"{what} has {len(rows)} rows; an agent takes one at a time")
    return rows[0]
