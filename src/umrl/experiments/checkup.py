"""`check`: what umrl sees in an environment, what would go wrong, and what training would cost."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from umrl.discovery.coverage import NOTHING_MOVES, pace
from umrl.envs import GYMNASIUM, EnvSource, as_source, for_training, kind_of, make_env
from umrl.envs.rollout import Env, random_episodes, tally
from umrl.errors import UmrlError
from umrl.experiments.methods import make_discovery
from umrl.experiments.sizes import check_sizes, held, workload
from umrl.given import gather
from umrl.interfaces import Episodes
from umrl.presets import SIZES, resolve
from umrl.rl.networks import make_mlp
from umrl.rl.practice import episodes_a_round
from umrl.seeding import stream
from umrl.settings import Settings
from umrl.spec import EnvSpec
from umrl.usercode import name_of

SECONDS, LONGEST = 2, 1000  # of simulation, and the steps of an episode in it
START_SECONDS, START_MB = 10, 600  # importing and compiling


def check(
    env: EnvSource, *, settings: str | Path | None = None, **overrides: Any
) -> dict[str, Any]:
    """Take a few random episodes. The keywords are those of `train`."""
    env = as_source(env)
    given = gather(name_of(env), settings, overrides)
    resolved = resolve(given["env"], given)
    simulator = make_env(env, resolved.sim)
    spec = simulator.spec
    check_sizes(resolved, spec)
    for_training(simulator, resolved.sim)  # refuses a model that MJX cannot simulate
    make_discovery(resolved, spec)  # checks the names of features

    def sample(count: int, steps: int) -> Episodes:
        return jax.device_get(random_episodes(simulator, count, stream(0, "check"), steps))

    count, brief = min(128, episodes_a_round(spec, resolved.ppo)), min(spec.horizon, 10)
    seeded = np.array_equal(sample(count, brief).path, sample(count, brief).path)
    steps = int(np.clip(SECONDS * _timed(sample, count, brief)[1] / count, brief, LONGEST))
    episodes, speed = _timed(sample, count, steps := min(steps, spec.horizon))
    lengths, path = episodes.lengths, episodes.path
    observations = zip(spec.obs_names, path.min((0, 1)), path.max((0, 1)), strict=True)
    actions = zip(spec.action_names, spec.action_low, spec.action_high, strict=True)
    rate = _multiplications_a_second()
    return {
        "observations": {name: [float(low), float(high)] for name, low, high in observations},
        "actions": {name: [low, high] for name, low, high in actions},
        "discrete": spec.first_action is not None,
        "control_period": spec.control_period,
        "horizon": spec.horizon,
        "episodes": count,
        "steps_tried": steps,
        "lengths": [int(x) for x in np.percentile(lengths, [0, 50, 100])],
        "terminated": int(episodes.terminated.sum()),
        "unstable": tally(episodes)["unstable"],
        "seeded": seeded,
        "steps_per_second": round(speed),
        "presets": {
            name: _forecast(resolve(given["env"], given | {"preset": name}), spec, speed, rate)
            for name in SIZES
        },
        "problems": [*_problems(simulator, episodes, seeded, kind_of(env) == GYMNASIUM)],
    }


def _timed(sample: Any, count: int, steps: int) -> tuple[Episodes, float]:
    started = time.perf_counter()
    episodes = sample(count, steps)
    return episodes, max(1, episodes.valid.sum()) / (time.perf_counter() - started)


def _multiplications_a_second() -> float:
    """By a weight, in a batch through a network like those that are trained."""
    network, batch = make_mlp(stream(0, "check"), 128, 128, 128), np.ones((1024, 128), "f4")
    run = jax.jit(lambda network: jax.lax.fori_loop(0, 100, lambda _, x: network(x), batch))
    run(network).block_until_ready()
    started = time.perf_counter()
    run(network).block_until_ready()
    return 100 * 3 * 128 * batch.size / (time.perf_counter() - started)


def _forecast(settings: Settings, spec: EnvSpec, speed: float, rate: float) -> dict[str, Any]:
    steps, work = workload(settings, spec)
    values = sum(spec.values_in(episodes) for episodes, _ in held(settings, spec))
    forecast = {
        "method": settings.method,
        "steps": steps,
        "seconds": round(START_SECONDS + steps / speed + 2 * work / rate),
        "megabytes": round(START_MB + 12e-6 * values),  # saving makes two more copies
    }
    try:
        check_sizes(settings, spec)
    except UmrlError as error:
        return forecast | {"refused": str(error)}
    return forecast


def _problems(env: Env, episodes: Episodes, seeded: bool, gymnasium: bool) -> Iterator[str]:
    """Each is a cause, then a fix."""
    names, unstable = np.array(env.spec.obs_names), int(episodes.unstable.sum())
    if unstable:
        broken = sorted(getattr(env, "non_finite", ()))
        cause = f"gave non-finite {', '.join(broken)}" if broken else "blew up"
        fix = (
            "keep its state finite"
            if gymnasium
            else "shorten its time step, or soften its stiffest joints and actuators"
        )
        yield f"the simulation {cause} in {unstable} of {len(episodes.valid)} episodes; {fix}"
    if not episodes.valid.any():
        return
    if not pace(episodes).change.any():
        yield NOTHING_MOVES
    elif (constant := np.ptp(episodes.path, axis=(0, 1)) == 0).any():
        yield (
            f"{', '.join(names[constant])} never changed, so no task will be about that; if it "
            "matters, start episodes where random actions can move it"
        )
    if not seeded:
        yield (
            "the same seed and actions gave another episode, so runs will not repeat or resume "
            "exactly; call super().reset(seed=seed), and draw only from self.np_random"
        )
    if episodes.terminated.mean() > 0.5 and np.median(episodes.lengths) < 5:
        yield "most episodes end within 5 steps, which teaches little; loosen what ends them"
    if because := getattr(env, "alone_because", ""):
        yield f"it will use one core, since {because}"
