"""Recorded episodes, saved agents, export, video and logs."""

import numpy as np
import onnxruntime
import pytest
from probes import Walker, frames, play, reach
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import umrl
from umrl import UmrlError
from umrl.spec import EnvSpec
from umrl.tasks.recorded import read_recorded


def record(path, lengths=(150, 50), **changes):
    rng, rows = np.random.default_rng(0), []
    for length in lengths:
        obs = np.zeros(2)
        for t in range(length):
            action = rng.uniform(-0.1, 0.1, 2)
            after = np.clip(obs + action, -1, 1)
            rows.append((obs, action, after, reach(obs, action, after), False, t == length - 1))
            obs = after
    names = "obs", "action", "next_obs", "reward", "terminated", "truncated"
    steps = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)) | changes
    np.savez(path, **{name: x for name, x in steps.items() if x is not None})
    return steps


def test_recorded_episodes_teach_a_policy_with_no_simulation(default_learner, tmp_path):
    steps = record(tmp_path / "log.npz")
    result = default_learner.study(tmp_path / "log.npz", out=tmp_path / "policy")
    assert (result.env_steps, result.policy_return) == (200, None)
    np.testing.assert_allclose(result.returns, np.add.reduceat(steps["reward"], [0, 150]))
    policy, obs = umrl.load_result(tmp_path / "policy").policy, np.zeros(2)
    for _ in range(100):
        obs = obs + policy(obs)
    assert reach(None, None, obs) > -0.1


def test_a_long_recording_is_cut_at_the_horizon_and_no_pair_spans_a_reset(tmp_path):
    steps = record(tmp_path / "log.npz", (7, 2), terminated=np.arange(9) == 6)
    spec = EnvSpec(("x", "y"), (-0.1, -0.1), (0.1, 0.1), 5)
    episodes, rewards, _ = read_recorded(tmp_path / "log.npz", spec)
    assert episodes.lengths.tolist() == [5, 2, 2]
    assert episodes.terminated.tolist() == [False, True, False]
    np.testing.assert_allclose(episodes.next_obs[episodes.valid], steps["next_obs"], atol=1e-7)
    np.testing.assert_array_equal(rewards[episodes.valid], steps["reward"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": None}, "has no reward"),
        ({"action": np.zeros((200, 3))}, r"action has shape \(200, 3\); give it \(200, 2\)"),
        ({"reward": np.where(np.arange(200) == 9, np.nan, 0)}, r"reward\[9\] is not finite"),
        ({"truncated": np.zeros(200)}, r"next_obs\[149\] is not the obs"),
        ({"obs": np.array([{}] * 200)}, "cannot read"),
    ],
)
def test_a_bad_recording_is_named(changes, message, default_learner, tmp_path):
    record(tmp_path / "log.npz", **changes)
    with pytest.raises(UmrlError, match=message):
        default_learner.study(tmp_path / "log.npz")


@pytest.fixture(scope="module")
def learners(default_learner, tmp_path_factory):
    given = {"tasks": "goal", "preset": "smoke", "meta_steps": 1, "progress": False}
    return {"infer": default_learner} | {
        meta: umrl.train("point", out=tmp_path_factory.mktemp(meta), meta=meta, **given)
        for meta in ("maml", "pearl")
    }


@pytest.mark.parametrize("meta", ["infer", "maml", "pearl"])
def test_an_agent_saved_between_act_and_observe_goes_on_exactly(meta, learners, tmp_path):
    agent = learners[meta].agent(seed=2)
    play(agent), play(agent, steps=30)
    agent.observe(agent.act([0, 0]), -1)
    action = agent.act([0.1, 0])
    agent.save(tmp_path / "agent")
    restored = umrl.load(learners[meta].run.path).restore_agent(tmp_path / "agent")
    for each in (agent, restored):
        each.observe(action, -2, truncated=True)
        play(each), play(each), play(each, explore=False)
    assert restored.returns == agent.returns
    assert len(set(agent.returns)) > 4


def test_saving_an_agent_overwrites_no_other_file_and_another_run_refuses_it(learners, tmp_path):
    agent, notes = learners["maml"].agent(), tmp_path / "notes.txt"
    notes.write_text("mine")
    with pytest.raises(UmrlError, match="already holds something else"):
        agent.save(notes)
    assert notes.read_text() == "mine"
    agent.save(tmp_path / "agent"), agent.save(tmp_path / "agent")
    with pytest.raises(UmrlError, match="from another learner"):
        learners["pearl"].restore_agent(tmp_path / "agent")
    record(tmp_path / "log.npz")
    with pytest.raises(UmrlError, match="--meta infer or --meta pearl"):
        agent.study(tmp_path / "log.npz")
    assert len(learners["pearl"].study(tmp_path / "log.npz").returns) == 2


@pytest.mark.parametrize("meta", ["infer", "maml", "pearl"])
def test_the_exported_file_acts_as_the_policy_does(meta, learners, tmp_path):
    policy = learners[meta].adapt(reach, episodes=2).policy
    umrl.export(policy, tmp_path / "policy.onnx")
    obs = np.random.default_rng(1).uniform(-1, 1, (7, 2)).astype(np.float32)
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    np.testing.assert_allclose(session.run(None, {"observation": obs})[0], policy(obs), atol=1e-5)


def test_a_callback_and_tensorboard_get_every_round(tmp_path):
    seen = {"discovery": [], "meta": []}
    given = {"callback": lambda stage, row: seen[stage].append(row), "tensorboard": True}
    learner = umrl.train("point", out=tmp_path, preset="smoke", progress=False, **given)
    assert [row["kl"] for row in seen["meta"]] == [row["kl"] for row in learner.history]
    assert seen["discovery"][-1]["total_steps"] == learner.summary()["discovery_steps"]
    logged = EventAccumulator(str(tmp_path / "tensorboard" / "meta"), {"tensors": 0}).Reload()
    assert [x.step for x in logged.Tensors("kl")] == [row["total_steps"] for row in seen["meta"]]


class Painted(Walker):
    """Its picture's brightness is the number of steps taken."""

    def reset(self, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def render(self):
        self.steps += 1
        return np.full((16, 16, 3), 40 * self.steps, np.uint8)


def test_a_gymnasium_environment_draws_each_step_of_each_skill(tmp_path):
    given = {"discover": "diayn", "discovery_steps": 1, "meta_steps": 1, "sim": {"horizon": 5}}
    umrl.train(Painted, out=tmp_path / "run", preset="smoke", progress=False, **given)
    with pytest.raises(UmrlError, match="name it again"):
        umrl.video(tmp_path / "run", tmp_path / "skills.mp4")
    film = umrl.video(tmp_path / "run", tmp_path / "skills.mp4", env=Painted, episodes=2)
    np.testing.assert_allclose(frames(film).mean(1), [40, 80, 120, 160, 200] * 2, atol=5)
