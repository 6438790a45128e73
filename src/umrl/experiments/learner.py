"""A trained run, ready to adapt to a reward."""

import warnings
from pathlib import Path
from typing import Any

from umrl.envs import EnvSource
from umrl.errors import UmrlError, UmrlWarning
from umrl.experiments.adaptation import adapt_batch
from umrl.experiments.agent import NO_SIGNAL, Agent
from umrl.experiments.methods import untrained_learner
from umrl.experiments.policy import Policy, Result, require_unused
from umrl.experiments.progress import bar
from umrl.experiments.saved import SavedRun
from umrl.experiments.stages import total
from umrl.runs.files import read_tree
from umrl.seeding import stream
from umrl.settings import AdaptSettings, validate
from umrl.tasks.user import StepFunction, UserTask
from umrl.usercode import load_function


class TrainedLearner:
    """What `train` and `load` return. Adapting never changes it."""

    def __init__(self, run: SavedRun, env: EnvSource | None) -> None:
        stage = run.folder.meta
        self.history = stage.history()
        if not self.history:
            raise UmrlError(f"{run.folder.path} has no learner yet; repeat its training command")
        self.run, self.env = run, env
        self.settings, self.spec = run.settings, run.spec
        like = {"learner": untrained_learner(run.settings, run.spec)}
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
        episodes: int = AdaptSettings().episodes,
        *,
        ends: StepFunction | str | None = None,
        seed: int = 0,
        out: str | Path | None = None,
        progress: bool = False,
    ) -> Result:
        """Learn a reward in the simulator, from this many episodes.

        `reward` and `ends` take one step's (obs, action, next_obs), or are "FILE.py:FUNCTION".
        `reward="env"` is a Gymnasium environment's own. A true `ends` terminates the episode.
        `out` is a new folder in which to save the result.
        """
        asked = validate(AdaptSettings, {"episodes": episodes, "seed": seed})
        if out is not None:
            require_unused(Path(out).expanduser())
        own = isinstance(reward, str) and reward == "env"
        task = UserTask(
            self.spec.obs_names,
            None if own else _function(reward, "reward"),
            None if ends is None else _function(ends, "ends"),
        )
        env = self.run.simulator(self.env, own_reward=own)
        rng = stream(asked.seed, "adapt")
        with bar("adapt", asked.episodes, progress) as show:
            curve = adapt_batch(self.core, env, task, 1, [asked.episodes], rng, show)
        signal = bool(curve.adaptation.signal[0])
        if asked.episodes and not signal:
            warnings.warn(NO_SIGNAL, UmrlWarning, stacklevel=2)
        if curve.unstable:
            message = f"the simulation blew up in {curve.unstable} episodes, which ended there"
            warnings.warn(message, UmrlWarning, stacklevel=2)
        result = Result(
            returns=curve.returns[0],
            policy=Policy(self.core, curve.adaptation.states(explore=False), self.spec),
            policy_return=float(curve.after[asked.episodes][0]),
            env_steps=curve.env_steps,
            unstable=curve.unstable,
            signal=signal,
            manifest=self.run.manifest,
        )
        if out is not None:
            result.save(out)
        return result

    def agent(self, seed: int = 0) -> Agent:
        """A fresh agent, which learns from the rewards given to its `observe`."""
        asked = validate(AdaptSettings, {"seed": seed})
        return Agent(self.core, self.spec, stream(asked.seed, "adapt"))


def load(path: str | Path, env: EnvSource | None = None) -> TrainedLearner:
    """Open a run folder. Give `env` again to simulate a run whose environment is Python code."""
    learner = TrainedLearner(SavedRun.open(path), env)
    if not learner.run.folder.meta.finished():
        message = f"{path} has not finished training; repeat its command to resume"
        warnings.warn(message, UmrlWarning, stacklevel=2)
    return learner


def _function(given: StepFunction | str, name: str) -> StepFunction:
    if isinstance(given, str):
        return load_function(given)
    if not callable(given):
        raise UmrlError(f"{name} is {given!r}; give a function of (obs, action, next_obs)")
    return given
