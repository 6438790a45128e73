"""What a reward model means for a family of tasks, in arrays of fixed size."""

from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np

from umrl.interfaces import Array, Episodes, Steering, TaskFamily
from umrl.meta.reflexes import Reflexes
from umrl.meta.repertoire import Repertoire
from umrl.meta.reward_model import USABLE, RewardModel, describe_steps
from umrl.spec import EnvSpec


class Guess(NamedTuple):
    informed: Array  # the rewards are more than a constant and an action cost, or an ending matters
    explained: Array
    complete: Array
    unpractised: Array  # it is usable, and asks for more than a task in the practised observations
    aims: Array  # whether `task` holds the task that it asks for
    task: Array
    returns: Array  # of the repertoire's tasks
    reflexes: Array  # their returns

    @property
    def trusted(self) -> bool:
        """Whether `task` can be expected to do well before it has been tried."""
        return bool(self.aims and self.complete and not self.unpractised)

    @staticmethod
    def blank(repertoire: Repertoire, reflexes: Reflexes) -> Guess:
        no, task = np.zeros((), bool), np.zeros_like(repertoire.tasks[0])
        returns = np.zeros_like(repertoire.lengths)
        return Guess(
            no,
            np.zeros((), np.float32),
            no,
            no,
            no,
            task,
            returns,
            np.full_like(reflexes.scores, -np.inf),
        )


def place_of(family: TaskFamily) -> list[int]:
    return family.place() if isinstance(family, Steering) else []


def falls_short(model: RewardModel, episode: Episodes, repertoire: Repertoire) -> bool:
    """Whether the episode ended up nearer to the usual reward than to the best ever seen."""
    known, length = repertoire.filled(), int(episode.lengths)
    usual, best = np.quantile(_forecast(model, known.pairs, known.actions), [0.5, 0.995])
    late = np.arange(4 * length // 5, length)
    return bool(
        _forecast(model, episode.pairs(late), episode.actions[late]).mean() < (usual + best) / 2
    )


def standing_luck(model: RewardModel, starts: Array, spec: EnvSpec) -> float:
    """How the return of staying put would vary with the start."""
    if not len(starts):
        return 0
    rewards = _forecast(model, np.stack([starts, starts], 1), np.zeros((len(starts), 1)))
    return spec.horizon * rewards.std()


def _forecast(model: RewardModel, pairs: Array, actions: Array) -> np.ndarray:
    return model.predict(describe_steps(pairs, actions).astype(float))


def make_guess(
    model: RewardModel,
    family: TaskFamily,
    repertoire: Repertoire,
    reflexes: Reflexes,
    horizon: int,
    endings: bool,
) -> Guess:
    """`endings` says that episodes have terminated under this reward."""
    known, wish = repertoire.filled(), model.wish
    returns = known.returns(_forecast(model, known.pairs, known.actions))
    returns += model.bonus * (known.lengths < horizon)
    informed = bool(model.terms or not model.complete or (endings and np.ptp(returns) > 0))
    usual = family.practised() if isinstance(family, Steering) else []
    # A coarse model says where to go, and nothing of how.
    plain = model.complete or model.coarse
    practised = plain and wish and np.isin(wish.signals % known.pairs.shape[-1], usual).any()
    guess = Guess.blank(repertoire, reflexes)._replace(
        informed=np.asarray(informed),
        explained=np.asarray(model.explained, np.float32),
        complete=np.asarray(model.complete),
        unpractised=np.asarray(informed and model.explained > USABLE and not practised),
    )
    guess.returns[: len(returns)] = returns.clip(-1e37, 1e37)
    for row in np.flatnonzero(np.isfinite(reflexes.scores)):
        episode = jax.tree.map(itemgetter(row), reflexes.episodes)
        steps = np.flatnonzero(episode.valid)
        rewards = _forecast(model, episode.pairs(steps), episode.actions[steps])
        # Its episode was cut short, and would have gone on like its second half.
        rest = (horizon - len(steps)) * rewards[len(steps) // 2 :].mean()
        total = rewards.sum() + (model.bonus if episode.terminated else rest)
        guess.reflexes[row] = np.clip(total, -1e37, 1e37)
    if wish and isinstance(family, Steering):
        return guess._replace(task=family.aim(wish), aims=np.asarray(True))
    return guess
