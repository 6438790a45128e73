"""Measures DADS, SUMR and PEARL. Runs are trained through the command line, once, and reused.

python benchmarks/thesis.py point cheetah off-dads sumr dads --out runs/benchmarks
"""

from functools import partial

import numpy as np
from common import main, save
from default import COUNT, medians, trained
from jax.tree_util import Partial
from reach import act

from umrl.envs.rollout import rollout
from umrl.experiments.adaptation import adapt_batch
from umrl.experiments.stages import total
from umrl.seeding import stream
from umrl.tasks.designed import make_family
from umrl.tasks.labels import label_each

SKILLS, SECTORS = 50, 8
XY = ("--features", "x", "y")
DESIGNED = {"point": "goal", "cheetah": "velocity:3"}


def travel(learner, seed):
    """Where fresh draws from the prior end, without noise."""
    found, rng = learner.run.discovered(), stream(seed, "fresh skills")
    actor = Partial(act, found.skills, rng.uniform(-1, 1, (SKILLS, 2)).astype(np.float32))
    path = rollout(learner.run.simulator(None), actor, (SKILLS,), rng, False).path
    history = learner.run.folder.discovery.history()
    cost = {"discovery_steps": total(history), "seconds": round(total(history, "seconds"))}
    return cost | spread(path)


def spread(paths):
    x, y = (paths[:, -1, :2] - paths[:, 0, :2]).T
    sectors = np.floor(np.arctan2(y, x) / (2 * np.pi) * SECTORS).astype(int) % SECTORS
    return {
        "metres": round(float(np.hypot(x, y).mean()), 2),
        "sectors": len(set(sectors)),
        "sectors_past_2_metres": len(set(sectors[np.hypot(x, y) > 2])),
        "share_within_1_metre": (np.hypot(x, y) < 1).mean(),
    }


def adapt(learner, name, seed):
    """Episodes as they are taken, exploration included."""
    family, taken = make_family(learner.settings.env, name), []
    tasks = family.sample(stream(seed, "test tasks"), COUNT)

    def label(episodes):
        taken.append(label_each(family, tasks, episodes))
        return taken[-1]

    env, rng = learner.run.simulator(None), stream(seed, "episodes")
    returns = adapt_batch(learner.core, env, label, COUNT, [8], rng).returns.mean(0)
    figures = {f"episode {n}": returns[n - 1] for n in (1, 2, 3, 8)}
    figures["meta_seconds"] = total(learner.history, "seconds")
    if learner.settings.env == "ant":
        path = np.asarray(taken[2][0].path)[:, 0, :, :2]
        gaps = np.linalg.norm(path[:, [0, -1]] - tasks[:, None], axis=-1).mean(0)
        figures |= {"began": gaps[0], "ended": gaps[1], "share": gaps[1] / gaps[0]}
    return {key: round(float(value), 2) for key, value in figures.items()}


def designed(env, out, seed):
    learner, cost = trained(out, env, seed, f"--tasks={DESIGNED[env]}", "--meta=pearl")
    return cost | adapt(learner, DESIGNED[env], seed)


def discovered(out, seed):
    """SUMR's skills are off-dads's, step for step, so one run serves both."""
    return trained(out, "ant", seed, "--discover=sumr", "--meta-steps=1", *XY)[0]


def off_dads(out, seed):
    return travel(discovered(out, seed), seed)


def sumr(out, seed):
    source = discovered(out, seed).run.folder.path
    learner, cost = trained(out, "ant", seed, "--discover=sumr", tasks_from=source)
    return cost | adapt(learner, "goal:3", seed)


def dads(out, seed):
    """The other variants, against off-policy DADS on x and y at its snapshot nearest halfway."""
    snapshots = discovered(out, seed).run.discovered().snapshots
    halfway = np.abs(snapshots.env_steps - snapshots.env_steps[-1] / 2).argmin()
    steps, paths = int(snapshots.env_steps[halfway]), snapshots.paths[halfway]
    budget = f"--discovery-steps={steps}", "--skills.stop-tolerance=0", "--meta-steps=1"
    variants = {
        "on-policy, x and y": ("--discover=dads", *XY),
        "off-policy, full state": ("--discover=off-dads",),
        "on-policy, full state": ("--discover=dads",),
    }
    return {"off-policy, x and y": {"discovery_steps": steps} | spread(paths)} | {
        name: travel(trained(out, "ant", seed, *budget, *flags)[0], seed)
        for name, flags in variants.items()
    }


EXPERIMENTS = {env: partial(designed, env) for env in DESIGNED} | {
    "off-dads": off_dads,
    "sumr": sumr,
    "dads": dads,
}


def on_each_seed(name, out, seeds):
    rows = {seed: EXPERIMENTS[name](out, seed) for seed in seeds}
    save(f"thesis-{name}", {"median": medians(rows.values()), "seeds": rows})


if __name__ == "__main__":
    main(__doc__, {name: partial(on_each_seed, name) for name in EXPERIMENTS})
