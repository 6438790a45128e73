"""Measures the default method. Runs are trained through the command line, once, and then reused.

python benchmarks/default.py point cheetah ant --out runs/benchmarks
"""

import json
import time
from functools import partial

import gymnasium
import jax
import numpy as np
from common import main, save, umrl_command

import umrl
from umrl.experiments.adaptation import adapt_batch
from umrl.interfaces import Episodes
from umrl.seeding import stream
from umrl.tasks.designed import make_family
from umrl.tasks.labels import label_each

COUNT = 40
# For each family: the episode that is scored, and a success's radius if it is a goal for ant.
HEADLINES = {
    "point": {"goal": (2, None)},
    "cheetah": {"velocity:3": (3, None)},
    "ant": {"goal:3": (3, 0.5), "goal:15": (5, 1.5), "direction": (2, None)},
}
FULL_STATE = {"exclude_current_positions_from_observation": False, "max_episode_steps": 200}
UPRIGHT_OR_NOT = {"terminate_when_unhealthy": False, "include_cfrc_ext_in_observation": False}
GYMNASIUM = {
    "cheetah": partial(gymnasium.make, "HalfCheetah-v5", **FULL_STATE),
    "ant": partial(gymnasium.make, "Ant-v5", **FULL_STATE, **UPRIGHT_OR_NOT),
}


def trained(out, env, seed, *flags, tasks_from=None):
    """The run, and the seconds and memory that its command took."""
    folder = out / "-".join([env.split(":")[-1], str(seed), *(flag.strip("-") for flag in flags)])
    timing = folder.with_name(f"{folder.name}.json")
    if not timing.exists():
        if folder.exists():
            raise SystemExit(f"{folder} is unfinished, and resuming would not time it; remove it")
        flags += ("--tasks-from", tasks_from) if tasks_from else ()
        _, seconds, memory = umrl_command("train", env, "--seed", seed, "--out", folder, *flags)
        timing.write_text(json.dumps({"train_seconds": seconds, "peak_mb": memory}))
    return umrl.load(folder), json.loads(timing.read_text())


def score(name, radius, tasks, outcomes, returns):
    figures = {"return": returns.mean()}
    if radius:
        distances = np.linalg.norm(outcomes - tasks, axis=1)
        figures |= {"success": (distances < radius).mean(), "distance": np.median(distances)}
    if name == "direction":
        figures["speed"] = (outcomes * tasks).sum(1).mean()
    return {key: round(float(value), 3) for key, value in figures.items()}


def in_umrl(learner, name, seed, distort=lambda rewards: rewards):
    """The scored episode, exploring as it always does. The score is of the true rewards."""
    env = learner.settings.env
    family, (episode, radius) = make_family(env, name), HEADLINES[env][name]
    tasks, taken = family.sample(stream(seed, "test tasks"), COUNT), []

    def label(episodes):
        episodes, rewards = jax.device_get(label_each(family, tasks, episodes))
        taken.append((family.outcome(episodes)[:, 0], rewards.sum((1, 2))))
        return episodes, distort(rewards.astype(float)) * episodes.valid

    simulator = learner.run.simulator(None)
    adapt_batch(learner.core, simulator, label, COUNT, [episode], stream(seed, "episodes"))
    return score(name, radius, tasks, *taken[episode - 1])


def play(agent, env, reward, seed, times):
    """One episode through `act` and `observe`, with their seconds added to `times`."""
    path, actions, done = [env.reset(seed=seed)[0]], [], False
    while not done:
        started = time.perf_counter()
        actions.append(agent.act(path[-1]))
        acting = time.perf_counter() - started
        obs, _, terminated, truncated, _ = env.step(actions[-1])
        value = float(reward(np.stack([path[-1], obs]), actions[-1][None]))
        done = terminated or truncated
        started = time.perf_counter()
        agent.observe(obs, value, terminated, truncated)
        times.append(acting + time.perf_counter() - started)
        path.append(obs)
    return as_episode(np.array(path), np.array(actions))


def as_episode(path, actions):
    return Episodes(path, actions, actions, np.ones(len(actions), bool), False, False, {})


def step_reward(family):
    return jax.jit(lambda task, path, action: family.label(task, as_episode(path, action))[0][0])


def in_gymnasium(learner, name, seed):
    env_name = learner.settings.env
    family, (episode, radius) = make_family(env_name, name), HEADLINES[env_name][name]
    tasks, env = family.sample(stream(seed, "test tasks"), COUNT), GYMNASIUM[env_name]()
    reward, outcomes, returns = step_reward(family), [], []
    for k, task in enumerate(tasks):
        agent = learner.agent(seed=k)
        for n in range(episode):
            last = play(agent, env, partial(reward, task), 1000 * k + n, [])
        outcomes.append(family.outcome(last))
        returns.append(agent.returns[-1])
    return score(name, radius, tasks, np.array(outcomes), np.array(returns))


def medians(seeds):
    return jax.tree.map(lambda *values: round(float(np.median(values)), 3), *seeds)


def headline(env, out, seeds):
    rows = {}
    for seed in seeds:
        learner, rows[seed] = trained(out, env, seed)
        for name in HEADLINES[env]:
            rows[seed][name] = in_umrl(learner, name, seed)
            if env in GYMNASIUM:
                rows[seed][f"{name} in Gymnasium"] = in_gymnasium(learner, name, seed)
        save(f"default-{env}", {"tasks": COUNT, "median": medians(rows.values()), "seeds": rows})


def robustness(out, seeds):
    """Ant's goals under distorted rewards, and the time of a step over 60 episodes."""
    seed = seeds[0]
    learner, rng = trained(out, "ant", seed)[0], stream(seed, "reward noise")
    figures = {"seed": seed, "r": in_umrl(learner, "goal:3", seed)}
    figures["1000 r + 50"] = in_umrl(learner, "goal:3", seed, lambda r: 1000 * r + 50)
    for std in (0.3, 1, 3, 10):
        noisy = partial(rng.normal, scale=std)
        figures[f"noise {std}"] = in_umrl(learner, "goal:3", seed, noisy)
    agent, env, times = learner.agent(), GYMNASIUM["ant"](), []
    reward = partial(step_reward(make_family("ant", "goal")), np.float32([2, -1]))
    for episode in range(60):
        play(agent, env, reward, episode, times)
    for part, some in zip(("1-20", "21-40", "41-60"), np.split(np.array(times), 3), strict=True):
        milliseconds = 1000 * np.percentile(some, [50, 99, 100])
        figures[f"ms a step, episodes {part}: median, 99%, most"] = milliseconds.round(2).tolist()
    save("default-robustness", figures)


def zero_shot(out, seeds):
    """Ant's goals from stored experience, labelled by the reward function, and no episode."""
    learner = trained(out, "ant", seeds[0])[0]
    family, env = make_family("ant", "goal:3"), GYMNASIUM["ant"]()
    tasks, ends = family.sample(stream(seeds[0], "test tasks"), COUNT // 2), []
    for k, task in enumerate(tasks):
        policy = learner.zero_shot(lambda o, a, n, task=task: -abs(n[:2] - task).sum()).policy
        obs, done = env.reset(seed=k)[0], False
        while not done:
            obs, _, _, done, _ = env.step(policy(obs))
        ends.append(obs[:2])
    distances = np.linalg.norm(ends - tasks, axis=1)
    figures = {"success": (distances < 0.5).mean(), "distance": round(np.median(distances), 2)}
    save("default-zero-shot", {"seed": seeds[0], "tasks": len(tasks), **figures})


def stock_ant(out, seeds):
    """Ant-v5 as it comes: no position, 78 contact forces, and an ending when it falls or jumps."""
    learner, figures = trained(out, "Ant-v5", seeds[0], "--sim.horizon=200")
    env, speeds = gymnasium.make("Ant-v5", max_episode_steps=200), []
    for k, task in enumerate(make_family("ant", "direction").sample(stream(0, "test tasks"), 10)):
        agent = learner.agent(seed=k)
        speeds.append([heading_speed(agent, env, task, 1000 * k + n) for n in range(20)])
    means = np.mean(speeds, 0).round(2)
    figures |= {f"speed in episode {n}": means[n - 1] for n in (2, 5, 20)}
    save("default-stock-ant", {"seed": seeds[0], "tasks": len(speeds), **figures})


def heading_speed(agent, env, heading, seed):
    """Over the whole time limit, so that an early ending counts as standing still."""
    obs, total, done = env.reset(seed=seed)[0], 0, False
    while not done:
        action = agent.act(obs)
        obs, _, terminated, truncated, info = env.step(action)
        speed = heading @ [info["x_velocity"], info["y_velocity"]]
        agent.observe(obs, speed - 0.05 * action @ action, terminated, truncated)
        total, done = total + speed, terminated or truncated
    return total / env.spec.max_episode_steps


EXPERIMENTS = {name: partial(headline, name) for name in HEADLINES}
EXPERIMENTS |= {"robustness": robustness, "zero-shot": zero_shot, "stock-ant": stock_ant}

if __name__ == "__main__":
    main(__doc__, EXPERIMENTS)
