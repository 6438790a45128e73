"""Episodes and rewards that a user recorded, from an .npz file with a row for each step."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from umrl.errors import UmrlError, describe
from umrl.interfaces import Episodes
from umrl.spec import MAX_VALUES, EnvSpec
from umrl.tasks.user import MAX_REWARD

LAYOUT = "obs, action, next_obs, reward, terminated and truncated, each with a row a step"


def read_recorded(path: str | Path, spec: EnvSpec) -> tuple[Episodes, np.ndarray, np.ndarray]:
    """Episodes in pieces of the horizon, their rewards, and the return of each whole episode."""
    steps = _read(Path(path).expanduser(), spec)
    rewards, terminated = steps["reward"][:, 0], steps["terminated"][:, 0] != 0
    opens = np.append(True, (terminated | (steps["truncated"][:, 0] != 0))[:-1])
    jumps = ~np.isclose(steps["obs"][1:], steps["next_obs"][:-1], 1e-4, 1e-6).all(1) & ~opens[1:]
    if jumps.any():
        raise UmrlError(
            f"in {path}, next_obs[{jumps.argmax()}] is not the obs of the following row; keep the "
            "steps in order, and mark each episode's last as terminated or truncated"
        )
    whole = opens.cumsum() - 1
    at = (np.arange(len(opens)) - np.flatnonzero(opens)[whole]) % spec.horizon
    rows = (at == 0).cumsum() - 1
    spec.check_size(rows[-1] + 1, "the number of recorded episodes")
    episodes = Episodes.blank(spec, rows[-1] + 1)
    episodes.path[:] = steps["next_obs"][np.append(at[1:] == 0, True), None]
    episodes.path[rows, at], episodes.valid[rows, at] = steps["obs"], True
    episodes.actions[rows, at] = steps["action"]
    episodes.choices[rows, at] = spec.to_choice(steps["action"])
    episodes.terminated[rows[terminated]] = True
    padded = np.zeros(episodes.valid.shape)
    padded[rows, at] = rewards
    return episodes, padded, np.bincount(whole, rewards)


def _read(path: Path, spec: EnvSpec) -> dict[str, np.ndarray]:
    discrete = spec.first_action is not None
    widths = dict.fromkeys(["reward", "terminated", "truncated"], 1)
    widths |= {"obs": spec.obs_size, "next_obs": spec.obs_size}
    widths["action"] = 1 if discrete else spec.action_size
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > 8 * MAX_VALUES:
            raise UmrlError(
                f"{path} unpacks to {size:,} bytes, over the limit; keep fewer episodes"
            )
        with np.load(path) as file:
            if missing := [name for name in widths if name not in file]:
                raise UmrlError(f"{path} has no {', '.join(missing)}; save {LAYOUT}")
            steps = {name: np.array(file[name], float, ndmin=1) for name in widths}
    except (OSError, ValueError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise UmrlError(
            f"cannot read {path} ({describe(error)}); use numpy.savez on numbers: {LAYOUT}"
        ) from error
    count = max(1, len(steps["reward"]))
    for name, values in steps.items():
        if (len(values), values.size) != (count, count * widths[name]):
            raise UmrlError(
                f"in {path}, {name} has shape {values.shape}; give it {(count, widths[name])}"
            )
        steps[name] = values = values.reshape(count, -1)
        if (bad := ~(np.abs(values) <= MAX_REWARD).all(1)).any():
            raise UmrlError(f"in {path}, {name}[{bad.argmax()}] is not finite; drop that episode")
    steps["action"] = spec.flat_actions(steps["action"])
    return steps
