"""What adaptation produces: a frozen policy and the returns on the way to it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from umrl.envs.rollout import on_host
from umrl.errors import UmrlError, describe
from umrl.experiments.adaptation import act_each, stack
from umrl.experiments.methods import untrained_learner
from umrl.experiments.saved import Saved
from umrl.interfaces import Learner
from umrl.runs import files
from umrl.runs.folder import MODEL, require_empty
from umrl.seeding import stream
from umrl.spec import EnvSpec
from umrl.usercode import Code

RESULT = "result.json"
WEIGHTS = "policy.safetensors"


def flat_observation(obs: Any, spec: EnvSpec, what: str) -> ArrayLike:
    """One of a Dict, Tuple or Discrete space becomes a vector. Anything else already is one."""
    if not spec.parts:
        return obs
    if isinstance(obs, np.ndarray) and obs.dtype.kind == "f" and obs.shape[-1:] == (spec.obs_size,):
        return obs
    try:
        return spec.flatten(obs)
    except (LookupError, TypeError, ValueError) as error:
        raise UmrlError(
            f"{what} does not fit the environment's space ({describe(error)}); give it as the "
            f"environment does, or as an array of {spec.obs_size} floats"
        ) from error


def as_vectors(values: ArrayLike, size: int, what: str) -> np.ndarray:
    """Checked float32 rows [N, size]."""
    try:
        array = np.array(values, np.float32, ndmin=1)
    except (TypeError, ValueError) as error:
        raise UmrlError(f"{what} is not an array of numbers; give {size} numbers") from error
    if size not in (array.size, array.shape[-1]) or not array.size:
        raise UmrlError(f"{what} has shape {array.shape}; give {size} numbers")
    if not np.isfinite(array).all():
        raise UmrlError(f"{what} holds NaN or infinity; give finite numbers")
    return array.reshape(-1, size)


class Policy:
    """A deterministic function from a raw observation to an action in the actuators' units."""

    def __init__(self, learner: Learner[Any], state: Any, spec: EnvSpec) -> None:
        states = stack([state])
        self.spec, self.weights = spec, {"learner": learner, "states": states}
        self.learner, self.state = learner, state
        self._actor = on_host(Partial(act_each, learner, states))

    def __call__(self, obs: Any) -> Any:
        """One observation as the environment gives it, or a batch of flat ones [..., O]."""
        obs = flat_observation(obs, self.spec, "the observation")
        rows = as_vectors(obs, self.spec.obs_size, "the observation")
        silence = np.zeros((1, len(rows), self.spec.action_size), np.float32)
        choices = self._actor(rows, silence, None)
        batch = np.shape(obs)[:-1] if np.shape(obs)[-1:] == (self.spec.obs_size,) else ()
        return self.spec.native(self.spec.to_action(choices).reshape(*batch, -1))


@dataclass(frozen=True)
class Result:
    policy: Policy
    """The best behaviour after the episodes."""
    manifest: dict[str, Any] = field(repr=False)
    model: bytes | None = field(repr=False)
    signal: bool
    """False if the reward never varied, so that there was nothing to learn from."""
    returns: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """The return of each episode taken, exploration included."""
    policy_return: float | None = None
    """The return of one further episode, unseen by the learner. `study` takes none."""
    env_steps: int = 0
    """Steps in the episodes of `returns`."""
    unstable: int = 0
    """How many of them ended because the simulation blew up."""
    explained: float | None = None
    """The share of the rewards' variation that the reward model explains, if there is one."""
    relabelled_steps: int = 0
    """Stored steps that the reward function labelled. Only `zero_shot` has any."""

    def summary(self) -> dict[str, Any]:
        names = (
            "policy_return",
            "env_steps",
            "unstable",
            "signal",
            "explained",
            "relabelled_steps",
        )
        return {"returns": self.returns.tolist()} | {name: getattr(self, name) for name in names}

    def save(self, out: str | Path) -> None:
        """Into a new or empty folder, which `umrl.load_result` opens without the run."""
        out = Path(out).expanduser()
        require_unused(out)
        manifest = self.manifest | {"format": files.FORMAT, "result": self.summary()}
        files.write_tree(out / WEIGHTS, self.policy.weights, {})
        if self.model:
            files.write_bytes(out / MODEL, self.model)
        files.write_json(out / RESULT, manifest, indent=2)


def require_unused(out: str | Path | None) -> None:
    """Weights without their result file are the remains of an interrupted save."""
    if out is None:
        return
    out = Path(out).expanduser()
    remains = (WEIGHTS, MODEL) if (out / WEIGHTS).exists() else ()
    require_empty(out, ignore=(*remains, *map(files.partial_name, (WEIGHTS, MODEL, RESULT))))


def load_result(path: str | Path, code: Code = ()) -> Result:
    """Open what `umrl adapt` or `Result.save` wrote. `code` is as in `umrl.load`."""
    path = Path(path).expanduser()
    if not (path / RESULT).exists():
        raise UmrlError(f"{path} has no {RESULT}; give the --out folder of umrl adapt")
    saved = Saved.read(path / RESULT, code)
    manifest, spec = saved.manifest, saved.spec
    learner = untrained_learner(saved.methods, spec)
    states = stack([learner.start(stream(0, "adapt"))])
    weights = files.read_tree(path / WEIGHTS, {"learner": learner, "states": states})
    policy = Policy(weights["learner"], jax.tree.map(lambda x: x[0], weights["states"]), spec)
    with files.reading(path / RESULT):
        summary = manifest.pop("result")
        returns = np.array(summary.pop("returns"))
        return Result(policy, manifest, saved.model, returns=returns, **summary)
