"""The default method beside the controls, on odd rewards and on Gymnasium's own.

python benchmarks/unlike.py height joint pendulum maze --out runs/benchmarks
"""

import json
from dataclasses import replace
from functools import partial

import numpy as np
from common import main, save
from default import trained
from odd_rewards import ODD, Cart, Fingertip, Pace

from umrl.baselines.sac import SacLearner
from umrl.experiments.bench import Bench
from umrl.experiments.evaluation import run_controls
from umrl.experiments.statistics import mean_interval

# An id, the repeats of its own reward, how many of those SAC gets, and any flags.
BODIES = {
    "pendulum": ("Pendulum-v1", 96, 96),
    "mountain-car": ("MountainCarContinuous-v0", 32, 4),
    "reacher": ("Reacher-v5", 48, 48),
    "swimmer": ("Swimmer-v5", 8, 6),
    "maze": ("gymnasium_robotics:PointMaze_UMaze-v3", 96, 32),
    "hopper": ("Hopper-v5", 8, 8),
    "cart-pole": ("CartPole-v1", 8, 8),
    "walker": ("Walker2d-v5", 16, 16),
    "pusher": ("Pusher-v5", 16, 16),
    "stand-up": ("HumanoidStandup-v5", 8, 4, "--sim.horizon=200"),
}
# An id, its goals, and how many of them.
GOALS = {
    "pusher-goal": ("Pusher-v5", Fingertip(), 12),
    "inverted-pendulum-goal": ("InvertedPendulum-v5", Cart(), 120),
    "double-pendulum-goal": ("InvertedDoublePendulum-v5", Cart(), 24),
    "walker-speed": ("Walker2d-v5", Pace(), 24),
}


def sac_returns(out, name, test, marks):
    """SAC takes minutes a task and owes nothing to a run, so its returns are kept."""
    file = out / f"sac-{name}-{test.count}x{max(marks)}-{test.seed}.json"
    if not file.exists():
        after = test.run("", SacLearner(test.env.spec, max(marks)), marks).after
        file.write_text(json.dumps([after[mark].tolist() for mark in marks]))
    return dict(zip(marks, np.array(json.loads(file.read_text())), strict=True))


def against_controls(out, learner, name, family, count, sac_counts):
    """`sac_counts` has the marks, in groups, and the number of tasks that SAC gets for each."""
    seed, source = learner.settings.seed, learner.settings.env
    env = learner.run.simulator(source, own_reward=family is None)
    test = Bench(env, family, "test tasks", count, seed)
    sac = {}
    for some, tasks in sac_counts.items():
        sac |= sac_returns(out, name, replace(test, count=tasks), some)
    marks = list(sac)
    ours = test.run("", learner.core, marks).after
    controls = {
        control: {mark: curves[mark].after[mark] for mark in marks}
        for control, curves in run_controls(learner, test, marks, marks, False)[0].items()
    } | {"SAC": sac}

    def describe(mark, returns):
        lead, low, high = mean_interval(ours[mark][: len(returns)] - returns)
        return f"{returns.mean():.1f} (lead {lead:.1f}, 95% {low:.1f} to {high:.1f})"

    return {"seed": seed, "tasks": count, "for SAC": list(sac_counts.values())} | {
        f"after {mark}": {"umrl": round(ours[mark].mean(), 1), "each": str(ours[mark].round(1))}
        | {control: describe(mark, returns[mark]) for control, returns in controls.items()}
        | {"each of SAC": str(sac[mark].round(2))}
        for mark in marks
    }


def odd_reward(name, out, seeds):
    learner, _ = trained(out, "ant", seeds[0])
    count = 24 if name == "heading" else 8  # doing nothing solves those near the start's
    figures = against_controls(out, learner, name, ODD[name], count, {(5, 20): 8, (100,): 4})
    save(f"unlike-{name.replace(' ', '-')}", figures)


def own_reward(name, out, seeds):
    env, count, sac_count, *flags = BODIES[name]
    learner, cost = trained(out, env, seeds[0], *flags)
    figures = against_controls(out, learner, name, None, count, {(5, 20): sac_count})
    save(f"own-{name}", {"environment": env} | cost | figures)


def goals(name, out, seeds):
    env, family, count = GOALS[name]
    learner, cost = trained(out, env, seeds[0])
    figures = against_controls(out, learner, name, family, count, {(5, 20): 8})
    save(f"unlike-{name}", {"environment": env} | cost | figures)


if __name__ == "__main__":
    kinds = (odd_reward, ODD), (own_reward, BODIES), (goals, GOALS)
    experiments = {name: partial(run, name) for run, names in kinds for name in names}
    main(__doc__, experiments)
