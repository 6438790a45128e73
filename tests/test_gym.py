import gc
import os
import threading
from typing import ClassVar

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from probes import Counter, Walker

import umrl
from umrl import UmrlError
from umrl.envs import cores, make_env
from umrl.envs.cores import Pacer
from umrl.envs.rollout import random_episodes
from umrl.settings import SimSettings


class Corridor(gymnasium.Env):
    """Actions 3, 4 and 5 step left, stay and step right. It pays for being at 0.5."""

    observation_space = Dict(place=Box(-9, 9, (1,)), last=Tuple([Discrete(3, start=3)]))
    action_space = Discrete(3, start=3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.zeros(1, np.float32)
        return {"place": self.place, "last": (4,)}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.place = self.place + np.float32(0.1 * (action - 4))
        return {"place": self.place, "last": (action,)}, -abs(self.place[0] - 0.5), False, False, {}


def sample(source, count=6, **sim):
    env = make_env(source, SimSettings(**{"horizon": 8} | sim))
    return env, random_episodes(env, count, np.random.default_rng(0))


def test_dict_observations_and_discrete_actions_go_from_training_to_onnx(tmp_path):
    given = {"sim": {"horizon": 20}, "features": ["place"], "infer": {"breeding": 0}}
    learner = umrl.train(Corridor, out=tmp_path / "run", preset="smoke", progress=False, **given)
    assert set(learner.spec.obs_names) == {"place", "last_0_is_3", "last_0_is_4", "last_0_is_5"}
    result = learner.adapt("env", episodes=3)
    assert result.policy_return > -3  # standing still: -10
    points = [{"place": np.float32([x]), "last": (4,)} for x in (0, 1)]
    assert [result.policy(obs) for obs in points] == [5, 3]

    agent, env = learner.agent(), Corridor()
    obs, reward, *_ = env.step(agent.act(env.reset()[0]))
    with pytest.raises(UmrlError, match="7 is not an action"):
        agent.observe(obs, reward, action=7)
    with pytest.raises(UmrlError, match="does not fit the environment's space"):
        agent.observe({"place": [0]}, reward)
    agent.observe(obs, reward, action=4)

    umrl.export(result, tmp_path / "policy.onnx")
    flat = np.float32([learner.spec.flatten(obs) for obs in points])
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    assert session.run(None, {"observation": flat})[0].tolist() == [5, 3]


def test_a_discrete_observation_is_one_hot():
    env, episodes = sample("FrozenLake-v1", kwargs={"is_slippery": False, "desc": ["SFFG"]})
    assert env.spec.obs_names == ("obs_is_0", "obs_is_1", "obs_is_2", "obs_is_3")
    np.testing.assert_array_equal(episodes.path.sum(-1), 1)
    np.testing.assert_array_equal(episodes.terminated, episodes.path[:, -1, 3] == 1)


def test_workers_take_a_closure_change_no_result_and_end_with_the_environment(monkeypatch):
    monkeypatch.setattr("umrl.envs.worker.GRACE_SECONDS", 60)  # a busy machine would kill them
    offset = 7.0

    def factory():
        env = Counter()
        return gymnasium.wrappers.TransformObservation(env, lambda x: x + offset, None)

    (_, alone), (env, shared) = (sample(factory, count=7, workers=n) for n in (1, 3))
    for name in ("path", "valid", "terminated"):
        np.testing.assert_array_equal(getattr(alone, name), getattr(shared, name))
    processes = [worker.process for worker in env.workers]
    del env
    gc.collect()
    assert [process.poll() for process in processes] == [0, 0]


@pytest.mark.parametrize(
    ("fault", "message"),
    [(lambda: 1 / 0, "step failed.*ZeroDivisionError"), (lambda: os._exit(3), "exit status 3")],
)
def test_a_worker_that_raises_or_dies_is_named_and_leaves_no_process(fault, message):
    parent = os.getpid()
    faulty = type("Faulty", (Walker,), {"fell": lambda self: os.getpid() != parent and fault()})
    env = make_env(faulty, SimSettings(horizon=5, workers=2))
    env.reset(2, np.random.default_rng())
    (process,) = (worker.process for worker in env.workers)
    with pytest.raises(UmrlError, match=message):
        random_episodes(env, 2, np.random.default_rng())
    assert process.poll() is not None


class Patched(Walker):
    changed: ClassVar = False

    def fell(self):
        return self.changed


@pytest.mark.parametrize("unfit", ["cannot be sent", "another episode in another process"])
def test_it_keeps_to_one_process_where_others_would_differ(unfit, monkeypatch):
    monkeypatch.setattr(cores.Pacer, "choose", lambda self, count: min(2, self.most))
    monkeypatch.setattr("umrl.envs.gym.usable_cores", lambda: 2)
    monkeypatch.setattr(Patched, "changed", True)
    lock = threading.Lock()
    env, episodes = sample((lambda: lock and Patched()) if "sent" in unfit else Patched)
    assert unfit in env.alone_because
    assert (episodes.lengths == 1).all()


@pytest.mark.parametrize(("overhead", "best"), [(0, 8), (0.06, 4), (1, 1)])
def test_the_pacer_settles_on_the_fastest_number_of_processes(overhead, best):
    pacer, chosen = Pacer(8), []
    for _ in range(40):
        chosen.append(n := pacer.choose(64))
        pacer.record(64, n, 1 / n + overhead * n, 100)
    assert np.bincount(chosen).argmax() == best


def test_a_few_nan_episodes_are_counted_and_training_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(Counter, "blow_up_starts", range(100))
    given = {"preset": "smoke", "sim": {"horizon": 5}, "discovery_steps": 1, "meta_steps": 3000}
    learner = umrl.train(Counter, out=tmp_path, progress=False, **given)
    for row in learner.history:
        assert 0.05 < row["unstable"] / row["episodes"] < 0.15
    assert np.isfinite(learner.agent().act([5])).all()


def test_check_names_each_problem_with_its_fix():
    class Sloppy(Walker):
        observation_space = Box(-np.inf, np.inf, (3,))

        def reset(self, seed=None, options=None):
            self.position = np.random.default_rng().uniform(-0.01, 0.01, 2)
            return np.append(self.position, 1), {}

        def step(self, action):
            obs, *rest = super().step(action)
            return np.array([obs[0], np.nan if obs[1] > 0.5 else obs[1], 1]), *rest

    found = umrl.check(Sloppy, sim={"horizon": 20})
    blown, constant, unseeded = found["problems"]
    assert "non-finite obs_1 in" in blown and "keep its state finite" in blown
    assert constant.startswith("obs_2 never changed")
    assert "super().reset(seed=seed)" in unseeded
    assert found["lengths"][0] < found["lengths"][-1] == 20
    seconds = [preset["seconds"] for preset in found["presets"].values()]
    assert seconds == sorted(set(seconds))
    assert umrl.check(Walker, sim={"horizon": 20})["problems"] == []
