"""Every feature, through the command line and through Python."""

import subprocess
import sys
from functools import partial
from importlib.resources import files

import jax
import numpy as np
from common import REPEATS, seconds, spread, umrl_command

import umrl

HUMANOID = files("gymnasium") / "envs" / "mujoco" / "assets" / "humanoid.xml"
ENVS = {"point": "point", "ant": "ant", "pendulum": "Pendulum-v1", "humanoid": str(HUMANOID)}
# Each discovery method once, and each meta-learner at least once.
METHODS = {
    "slow": "infer",
    "metra": "infer",
    "diayn": "maml",
    "random": "maml",
    "dads": "pearl",
    "off-dads": "pearl",
    "sumr": "pearl",
}
STEPS, EPISODES, TASKS = 30_000, 3, 2  # of each stage, of adapting, and of an evaluation
REWARD = "def reward(obs, action, next_obs):\n    return -abs(next_obs[0] - 0.3)\n"
FIRST_ACTION = "import umrl; x = umrl.load({!r}); x.agent().act([0.0] * x.spec.obs_size)"


def with_compilation(work):
    """Its seconds, and those of them that JAX spent on tracing, lowering and compiling."""
    spans = []

    def listen(event, start, end, **_):
        if event.startswith("/jax/core/compile/"):
            spans.append((start, end))

    jax.clear_caches()
    jax.monitoring.register_event_time_span_listener(listen)
    taken = seconds(work)
    jax.monitoring.unregister_event_time_span_listener(listen)
    compiling = reached = 0
    for start, end in sorted(spans):  # traces nest
        compiling += max(0, end - max(start, reached))
        reached = max(reached, end)
    return taken, compiling


def both_ways(function, command, target, outputs=None, **given):
    """Python's time is given without compilation. Each call writes to one of `outputs`."""
    each = [given | {"out": outputs(k)} if outputs else given for k in range(2)]
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in each[0].items()]
    _, taken, memory = umrl_command(command, target, *flags)
    in_all, compiling = with_compilation(partial(function, target, **each[1]))
    times = {"command": taken, "python": in_all - compiling, "compile": compiling}
    return {name: round(value, 2) for name, value in times.items()} | {"peak_mb": memory}


def training(env, scale, out, discover):
    given = {"discover": discover, "meta": METHODS[discover]}
    given |= dict.fromkeys(["discovery_steps", "meta_steps"], STEPS * scale)
    figures = both_ways(quietly_train, "train", env, lambda k: out / f"{discover}-{k}", **given)
    summary = umrl.load(out / f"{discover}-1").summary()
    return figures | {"steps": summary["discovery_steps"] + summary["meta_steps"]}


def quietly_train(env, **given):
    umrl.train(env, progress=False, **given)


def adapt(run, **given):
    umrl.load(run).adapt(**given)


def in_python(run, out):
    learner = umrl.load(run)
    agent, obs = learner.agent(), np.zeros(learner.spec.obs_size)
    agent.save(out / "agent")

    def act():
        taken = seconds(lambda: agent.act(obs))
        agent.observe(obs, taken, False, False)
        return taken

    acts = [act() for _ in range(50)]
    agent.end_episode()
    return {
        "act": round(np.median(acts), 6),
        "load": round(seconds(partial(umrl.load, run)), 3),
        "save agent": round(seconds(lambda: agent.save(out / "agent")), 3),
        "load to first action, new process": fresh_python("-c", FIRST_ACTION.format(str(run))),
    }


def fresh_python(*arguments):
    command = [sys.executable, *arguments]
    return spread([seconds(lambda: subprocess.check_output(command)) for _ in range(REPEATS)])


def features(name, scale, out):
    """Seconds. Whatever follows training uses the default method's run."""
    out.mkdir()
    figures = {f"train {x}+{y}": training(ENVS[name], scale, out, x) for x, y in METHODS.items()}
    run, reward = out / "slow-0", out / "reward.py"
    reward.write_text(REWARD)
    asked = {"reward": f"{reward}:reward", "episodes": EPISODES * scale}
    return figures | {
        "adapt": both_ways(adapt, "adapt", run, lambda k: out / f"policy-{k}", **asked),
        "evaluate": both_ways(
            umrl.evaluate, "evaluate", run, count=TASKS * scale, episodes=EPISODES
        ),
        "report": both_ways(umrl.write_report, "report", run),
        "export": both_ways(umrl.export, "export", out / "policy-0", lambda k: out / f"{k}.onnx"),
        **in_python(run, out),
    }


def start_up(out):
    """`umrl run point` into a new folder each time. The first fills the compilation cache."""
    cold, *warm = (
        umrl_command("run", "point", "--seed", seed, "--out", out / str(seed), cache=out / "cache")
        for seed in range(4)
    )
    return {
        "help": fresh_python("-m", "umrl", "--help"),
        "run point, cold": cold[1],
        "run point, warm": spread([taken for _, taken, _ in warm]),
        "run point, peak_mb": cold[2],
        "load to first action": fresh_python("-c", FIRST_ACTION.format(str(out / "0"))),
    }
