"""What adaptation produces: a frozen policy and the returns on the way to it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from umrl.envs.rollout import on_host
from umrl.errors import UmrlError
from umrl.experiments.adaptation import act_each, stack
from umrl.experiments.methods import untrained_learner
from umrl.experiments.saved import parse_manifest
from umrl.interfaces import EnvSpec, Learner
from umrl.runs import files
from umrl.runs.folder import read_manifest, require_empty
from umrl.seeding import stream

RESULT = "result.json"
WEIGHTS = "policy.safetensors"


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
        self._actor = on_host(Partial(act_each, learner, states))

    def __call__(self, obs: ArrayLike) -> np.ndarray:
        """One observation [O], or a batch [..., O]."""
        rows = as_vectors(obs, self.spec.obs_size, "the observation")
        silence = np.zeros((1, len(rows), self.spec.action_size), np.float32)
        choices = self._actor(rows, silence, None)
        batch = np.shape(obs)[:-1] if np.shape(obs)[-1:] == (self.spec.obs_size,) else ()
        return self.spec.to_action(choices).reshape(*batch, -1)


@dataclass(frozen=True)
class Result:
    returns: np.ndarray
    """The return of each episode taken, exploration included."""
    policy: Policy
    """The best behaviour after those episodes."""
    policy_return: float
    """The return of one further episode of `policy`, which the learner did not see."""
    env_steps: int
    """Steps in the episodes of `returns`."""
    unstable: int
    """How many of them ended because the simulation blew up."""
    signal: bool
    """False if the reward never varied, so that there was nothing to learn from."""
    manifest: dict[str, Any] = field(repr=False)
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
        files.write_tree(out / WEIGHTS, self.policy.weights, {})
        files.write_json(out / RESULT, self.manifest | {"result": self.summary()}, indent=2)


def require_unused(out: Path) -> None:
    """Weights without their result file are the remains of an interrupted save."""
    require_empty(out, ignore=(WEIGHTS, files.partial_name(WEIGHTS), files.partial_name(RESULT)))


def load_result(path: str | Path) -> Result:
    """Open what `umrl adapt` or `Result.save` wrote."""
    path = Path(path).expanduser()
    if not (path / RESULT).exists():
        raise UmrlError(f"{path} has no {RESULT}; give the --out folder of umrl adapt")
    manifest = read_manifest(path / RESULT)
    settings, spec = parse_manifest(manifest, path / RESULT)
    learner = untrained_learner(settings, spec)
    states = stack([learner.start(stream(0, "adapt"))])
    weights = files.read_tree(path / WEIGHTS, {"learner": learner, "states": states})
    policy = Policy(weights["learner"], jax.tree.map(lambda x: x[0], weights["states"]), spec)
    with files.reading(path / RESULT):
        summary = manifest.pop("result")
        return Result(np.array(summary.pop("returns")), policy, manifest=manifest, **summary)
