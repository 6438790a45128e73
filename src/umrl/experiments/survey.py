"""A picture of what discovery found, drawn from the experience that it already has."""

from typing import Any

import jax
import numpy as np

from umrl.discovery.coverage import separation
from umrl.interfaces import Array, Discovered, Episodes, Metrics, TaskFamily
from umrl.seeding import stream
from umrl.spec import EnvSpec

DRAWS = 50
MIN_SEPARATION = 0.25
MIN_COVERAGE = 0.2  # of the cells that random actions visit


def best_episodes(discovered: Discovered) -> Episodes:
    """For each distinct task, the stored episode that it rewards most on average."""
    experience = jax.device_get(discovered.experience)
    tasks = np.unique(discovered.tasks.sample(stream(0, "survey"), DRAWS), axis=0)
    best = np.asarray(_mean_rewards(discovered.tasks, tasks, experience)).argmax(1)
    return jax.tree.map(lambda x: x[best], experience)


@jax.jit
def _mean_rewards(family: TaskFamily, tasks: Array, episodes: Episodes) -> Array:
    def one_episode(episode: Episodes) -> Array:
        rewards = jax.vmap(lambda task: family.label(task, episode)[0])(tasks)
        return jax.numpy.nan_to_num(rewards.mean(-1, where=episode.valid), nan=-np.inf)

    return jax.lax.map(one_episode, episodes).T


def survey(discovered: Discovered, spec: EnvSpec, last_round: Metrics) -> dict[str, Any]:
    """Paths on the coverage plane, and a warning if the skills do not spread out there."""
    plane = np.asarray(discovered.plane)
    axes = [spec.obs_names[i] for i in plane]
    found: dict[str, Any] = {
        "axes": axes,
        "paths": thin(best_episodes(discovered).path[..., plane]),
        "warning": "",
    }
    if (snapshots := discovered.snapshots) is not None:
        paths = snapshots.paths.astype(float).round(3)
        found["snapshots"] = {"env_steps": snapshots.env_steps, "paths": paths}
    if discovered.experience_skills is None:
        return found
    experience = jax.device_get(discovered.experience)
    taken = experience.lengths > 0
    ends = experience.path[taken, -1][:, plane].astype(float)
    shares = separation(ends, np.asarray(discovered.experience_skills)[taken])
    found["separation"] = dict(zip(axes, shares.round(3).tolist(), strict=True))
    # Skills that each lean their own way on the spot are well separated, and go nowhere.
    stuck = last_round.get("cells", 0) < MIN_COVERAGE * last_round.get("random_cells", 0)
    if idle := [x for x, share in found["separation"].items() if stuck or share < MIN_SEPARATION]:
        found["warning"] = (
            f"the skills have collapsed: they end in the same places along {' and '.join(idle)}. "
            f"If your rewards depend on that, try --features {' '.join(idle)}, or a larger "
            "--discovery-steps"
        )
    return found


def thin(paths: np.ndarray) -> np.ndarray:
    """About 50 points of each path [..., T + 1, D], ends included, rounded for saving."""
    steps = np.unique(np.linspace(0, paths.shape[-2] - 1, 51).round().astype(int))
    return paths[..., steps, :].astype(float).round(4)
