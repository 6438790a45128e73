"""Adaptation one step at a time, for a loop or a robot of the user's own."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from umrl.envs.rollout import on_host
from umrl.errors import UmrlError, UmrlWarning
from umrl.experiments.adaptation import Adaptation
from umrl.experiments.policy import Policy, as_vectors, flat_observation
from umrl.interfaces import Actor, Episodes, Learner
from umrl.meta.reward_model import USABLE
from umrl.runs import files
from umrl.spec import EnvSpec
from umrl.tasks.recorded import read_recorded
from umrl.tasks.user import check_reward

NO_SIGNAL = (
    "the reward gave no signal: it was the same at every step, so nothing was learned. Give a "
    "reward that varies with what the agent does, or more episodes"
)
PROGRESS = "returns", "env_steps", "_return", "_steps", "_explored", "_warned"  # saved as they are


def warn_of_poor_fit(explained: float | None, stacklevel: int) -> bool:
    if poor := explained is not None and explained < USABLE:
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

    _piece: Episodes
    _rewards: np.ndarray
    _steps: int
    _explored: bool

    def __init__(self, learner: Learner[Any], spec: EnvSpec, rng: np.random.Generator) -> None:
        self.returns: list[float] = []
        """The return of each episode that has ended."""
        self.env_steps = 0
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

    @property
    def signal(self) -> bool:
        """Whether the rewards that it has learned from differ at all."""
        return bool(self._adaptation.signal[0])

    def act(self, obs: Any, explore: bool = True) -> Any:
        """The action for a raw observation, both as the environment has them."""
        obs = self._observation(obs, "the observation")
        if explore not in self._actors:
            self._actors[explore] = on_host(self._adaptation.actor(explore))
        shape = (1, 1, self._spec.action_size)
        noise = self._rng.standard_normal(shape, np.float32) if explore else np.zeros(shape, "f4")
        step = np.int32(self._steps) if explore else None
        choice = self._actors[explore](obs[None], noise, step)[0]
        self._proposal = Proposal(obs, choice, self._spec.to_action(choice), explore)
        return self._spec.native(self._proposal.action.copy())

    def observe(
        self,
        next_obs: Any,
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
        next_obs = self._observation(next_obs, "next_obs")
        reward = check_reward(reward, "the reward is")
        if action is not None:
            size = self._spec.action_size if self._spec.first_action is None else 1
            action = self._spec.flat_actions(_one_vector(action, size, "the action")[None])[0]
            # A Discrete action is decided by all the choices together.
            unchanged = action == applied if size == len(action) else (action == applied).all()
            choice = np.where(unchanged, choice, self._spec.to_choice(action))
            applied = action
        piece, t = self._piece, self._steps
        piece.path[0, 0, t], piece.path[0, 0, t + 1] = obs, next_obs
        piece.choices[0, 0, t], piece.actions[0, 0, t] = choice, applied
        piece.valid[0, 0, t], piece.terminated[0, 0] = True, terminated
        self._rewards[0, 0, t] = reward
        self._steps, self._proposal = t + 1, None
        self.env_steps += 1
        self._explored |= bool(explored)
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

    def study(self, recorded: str | Path) -> None:
        """Learn from the episodes in an .npz file. They are counted in `returns`."""
        if self._return is not None:
            raise UmrlError("an episode is under way; finish it, or call end_episode, before study")
        episodes, rewards, returns = read_recorded(recorded, self._spec)
        self._adaptation.study(jax.tree.map(lambda x: x[None], episodes), rewards[None])
        self.returns += returns.tolist()
        self.env_steps += int(episodes.valid.sum())
        self._actors = {}

    def save(self, path: str | Path) -> None:
        """Into one file, at any moment. `learner.restore_agent` goes on from there exactly."""
        path = Path(path).expanduser()
        if path.exists() and not files.has_note(path, "agent"):
            raise UmrlError(f"{path} already holds something else; choose another file")
        notes = {name: getattr(self, name) for name in PROGRESS} | {
            "learner": files.checksum(self._adaptation.learner),
            "rng": self._rng.bit_generator.state,
            "waiting": len(self._adaptation.waiting),
            "explores": self._proposal and bool(self._proposal.explored),
        }
        proposal = self._proposal and self._proposal[:3]
        files.write_tree(path, self._arrays(self._adaptation.waiting, proposal), {"agent": notes})

    def _restore(self, path: Path) -> None:
        if not files.has_note(path, "agent"):
            raise UmrlError(f"{path} is not a saved agent; give the file that agent.save wrote")
        notes = files.read_notes(path)["agent"]
        if notes["learner"] != files.checksum(self._adaptation.learner):
            raise UmrlError(f"{path} was saved from another learner; load the run that made it")
        proposal = self._piece.path[0, 0, 0], *[self._piece.choices[0, 0, 0]] * 2
        waiting = [(self._piece, self._rewards)] * notes["waiting"]
        like = self._arrays(waiting, None if notes["explores"] is None else proposal)
        saved = jax.tree.map(np.array, files.read_tree(path, like))
        self._adaptation.restore(saved["adaptation"])
        self._adaptation.waiting, (self._piece, self._rewards) = saved["waiting"], saved["piece"]
        self._proposal = saved["proposal"] and Proposal._make(
            [*saved["proposal"], notes["explores"]]
        )
        self._rng.bit_generator.state = notes["rng"]
        vars(self).update({name: notes[name] for name in PROGRESS})

    def _arrays(self, waiting: Any, proposal: Any) -> dict[str, Any]:
        return {
            "adaptation": self._adaptation.snapshot(),
            "waiting": waiting,
            "piece": (self._piece, self._rewards),
            "proposal": proposal,
        }

    def _observation(self, obs: Any, what: str) -> np.ndarray:
        return _one_vector(flat_observation(obs, self._spec, what), self._spec.obs_size, what)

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
        if not self.signal:
            if updating:
                warnings.warn(NO_SIGNAL, UmrlWarning, stacklevel=3)
        elif len(self.returns) >= 3 and not self._warned:
            self._warned = warn_of_poor_fit(self.explained, stacklevel=3)


def _one_vector(values: ArrayLike, size: int, what: str) -> np.ndarray:
    rows = as_vectors(values, size, what)
    if len(rows) != 1:
        raise UmrlError(f"{what} has {len(rows)} rows; an agent takes one at a time")
    return rows[0]
