"""A trained run, ready to adapt to a reward."""

import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from umrl.envs import EnvSource
from umrl.envs.rollout import Env, rollout
from umrl.errors import UmrlError, UmrlWarning
from umrl.experiments.adaptation import act_each, adapt_batch, stack
from umrl.experiments.agent import NO_SIGNAL, Agent, warn_of_poor_fit
from umrl.experiments.methods import untrained_learner
from umrl.experiments.policy import Policy, Result, require_unused
from umrl.experiments.progress import bar
from umrl.experiments.saved import SavedRun
from umrl.experiments.stages import total
from umrl.given import validate
from umrl.interfaces import Modelling
from umrl.presets import usual_episodes
from umrl.runs.files import read_tree
from umrl.seeding import stream
from umrl.settings import AdaptSettings
from umrl.tasks.user import StepFunction, UserTask
from umrl.usercode import Code, load_function


class TrainedLearner:
    """What `train` and `load` return. Adapting never changes it."""

    def __init__(self, run: SavedRun, env: EnvSource | None) -> None:
        stage = run.folder.meta
        self.history = stage.history()
        if not self.history:
            raise UmrlError(f"{run.folder.path} has no learner yet; repeat its training command")
        self.run, self.env = run, env
        self.settings, self.spec = run.settings, run.spec
        like = {"learner": untrained_learner(run.methods, run.spec)}
        self.core = read_tree(stage.checkpoint, like)["learner"]

    def __repr__(self) -> str:
        return f"<umrl learner {self.settings.method} for {self.settings.env}>"

    def summary(self) -> dict[str, Any]:
        """The method, and what each stage cost."""
        summary: dict[str, Any] = {"out": str(self.run.folder.path), "method": self.settings.method}
        for stage, rows in (
            ("discovery", self.run.folder.discovery.history()),
            ("meta", self.history),
        ):
            summary |= {f"{stage}_steps": total(rows), f"{stage}_episodes": total(rows, "episodes")}
        return summary

    def adapt(
        self,
        reward: StepFunction | str,
        episodes: int | None = None,
        *,
        ends: StepFunction | str | None = None,
        seed: int = 0,
        out: str | Path | None = None,
        progress: bool = False,
    ) -> Result:
        """Learn a reward in the simulator, from this many episodes (unset: 5, or 100 for MAML).

        `reward` and `ends` take one step's (obs, action, next_obs), or are "FILE.py:FUNCTION".
        `reward="env"` is a Gymnasium environment's own. A true `ends` terminates the episode.
        `out` is a new folder in which to save the result.
        """
        asked = validate(AdaptSettings, {"episodes": episodes, "seed": seed})
        count = usual_episodes(self.settings.meta)[0] if asked.episodes is None else asked.episodes
        task, env = self._prepare(reward, ends, out)
        with bar("adapt", count, progress) as show:
            curve = adapt_batch(self.core, env, task, 1, [count], stream(asked.seed, "adapt"), show)
        if curve.unstable:
            message = f"the simulation blew up in {curve.unstable} episodes, which ended there"
            warnings.warn(message, UmrlWarning, stacklevel=2)
        return self._conclude(
            curve.adaptation.states(explore=False)[0],
            out,
            returns=curve.returns[0],
            policy_return=float(curve.after[count][0]),
            env_steps=curve.env_steps,
            unstable=curve.unstable,
            signal=bool(curve.adaptation.signal[0]),
        )

    def zero_shot(
        self, reward: StepFunction | str, *, seed: int = 0, out: str | Path | None = None
    ) -> Result:
        """A policy from no episode at all: `reward` labels steps that training stored.

        This uses the function itself, where `adapt` sees only its values on the steps it takes.
        """
        rng = _adapting(seed)
        if not isinstance(self.core, Modelling):
            raise UmrlError(f"{self.settings.meta} stores no experience; train with --meta infer")
        if isinstance(reward, str) and reward == "env":
            raise UmrlError("stored steps have no reward of the environment's; give a function")
        task, env = self._prepare(reward, None, out)
        rewards = task(self.core.memory())[1]
        state = self.core.relabelled(rewards, rng)
        measured = rollout(env, Partial(act_each, self.core, stack([state])), (1, 1), rng, False)
        return self._conclude(
            state,
            out,
            policy_return=float(task(jax.device_get(measured))[1].sum()),
            signal=bool(np.ptp(rewards) > 0),
            relabelled_steps=rewards.size,
        )

    def study(
        self, recorded: str | Path, *, seed: int = 0, out: str | Path | None = None
    ) -> Result:
        """A policy from the episodes and rewards in an .npz file. It simulates nothing."""
        require_unused(out)
        agent = self.agent(seed)
        agent.study(recorded)
        return self._conclude(
            agent.policy.state,
            out,
            returns=np.array(agent.returns),
            env_steps=agent.env_steps,
            signal=agent.signal,
        )

    def agent(self, seed: int = 0) -> Agent:
        """A fresh agent, which learns from the rewards given to its `observe`."""
        return Agent(self.core, self.spec, _adapting(seed))

    def restore_agent(self, path: str | Path) -> Agent:
        """The agent that `agent.save` wrote, at the very step where it was."""
        agent = self.agent()
        agent._restore(Path(path).expanduser())
        return agent

    def _prepare(
        self, reward: StepFunction | str, ends: StepFunction | str | None, out: str | Path | None
    ) -> tuple[UserTask, Env]:
        require_unused(out)
        own = isinstance(reward, str) and reward == "env"
        task = UserTask(
            self.spec,
            None if own else _function(reward, "reward"),
            None if ends is None else _function(ends, "ends"),
        )
        return task, self.run.simulator(self.env, own_reward=own)

    def _conclude(self, state: Any, out: str | Path | None, **figures: Any) -> Result:
        result = Result(
            Policy(self.core, state, self.spec),
            self.run.manifest,
            self.run.model,
            explained=self.core.explained(state) if isinstance(self.core, Modelling) else None,
            **figures,
        )
        if result.signal:
            warn_of_poor_fit(result.explained, stacklevel=3)
        elif result.env_steps or result.relabelled_steps:
            warnings.warn(NO_SIGNAL, UmrlWarning, stacklevel=3)
        if out is not None:
            result.save(out)
        return result


def load(path: str | Path, env: EnvSource | None = None, code: Code = ()) -> TrainedLearner:
    """Open a run folder, and execute nothing from it.

    Give `env` again to simulate a run whose environment is Python code. Give the files of your own
    tasks, discovery or meta-learner as `code`.
    """
    learner = TrainedLearner(SavedRun.open(path, code), env)
    if not learner.run.folder.meta.finished():
        message = f"{path} has not finished training; repeat its command to resume"
        warnings.warn(message, UmrlWarning, stacklevel=2)
    return learner


def _adapting(seed: int) -> np.random.Generator:
    return stream(validate(AdaptSettings, {"seed": seed}).seed, "adapt")


def _function(given: StepFunction | str, name: str) -> StepFunction:
    if isinstance(given, str):
        return load_function(given)
    if not callable(given):
        raise UmrlError(f"{name} is {given!r}; give a function of (obs, action, next_obs)")
    return given
