import json
from dataclasses import replace

import gymnasium
import jax
import numpy as np
import pytest
from probes import Walker, play, reach

import umrl
from umrl import UmrlError, UmrlWarning
from umrl.cli import main
from umrl.envs.rollout import random_episodes

STANDING_STILL = -50  # on `reach`


def test_the_second_episode_solves_a_goal_and_the_policy_earns_its_stated_return(default_learner):
    result = default_learner.adapt(reach, episodes=2)
    assert result.returns[0] < -20 < -4 < result.returns[1]
    assert (result.env_steps, result.relabelled_steps) == (200, 0)
    assert result.explained > 0.99
    obs, total = np.zeros(2), 0
    for _ in range(100):
        obs = np.clip(obs + result.policy(obs), -1, 1)
        total += reach(None, None, obs)
    assert total == pytest.approx(result.policy_return, abs=1e-2)


def test_scale_and_offset_change_nothing_and_noise_changes_little(default_learner):
    plain = default_learner.adapt(reach, episodes=3).policy_return
    scaled = default_learner.adapt(lambda *step: 1000 * reach(*step) + 50, episodes=3)
    assert (scaled.policy_return - 5000) / 1000 == pytest.approx(plain, abs=0.01)
    agent, rng = default_learner.agent(), np.random.default_rng(0)
    for _ in range(3):
        play(agent, lambda *step: reach(*step) + rng.normal(0, 0.2))
    assert np.linalg.norm(play(agent, explore=False) - [0.4, -0.3]) < 0.1


def test_measuring_an_agent_changes_nothing_and_a_frozen_policy_stays(default_learner):
    watched, unwatched = default_learner.agent(seed=3), default_learner.agent(seed=3)
    frozen = watched.policy
    first_action = frozen([0, 0])
    for _ in range(3):
        play(watched), play(watched, explore=False), play(unwatched)
    assert watched.returns[::2] == unwatched.returns
    assert unwatched.returns[-1] > -4
    np.testing.assert_array_equal(frozen([0, 0]), first_action)


def test_it_keeps_looking_for_a_sparse_reward(default_learner):
    def sparse(obs, action, next_obs):
        return float(reach(obs, action, next_obs) > -0.1)

    result = default_learner.adapt(sparse, episodes=15)
    assert result.returns[0] == 0
    assert result.policy_return > 80


def test_a_reward_that_it_cannot_model_is_said_to_be_so_and_still_learned(default_learner):
    def ripples(obs, action, next_obs, pitch=9):
        return np.sin(pitch * next_obs[0] + 1) * np.sin(pitch * next_obs[1] + 2)

    # One tour sees so few of the wide ripples that a few peaks may explain half of them.
    with pytest.warns(UmrlWarning, match="explains only"):
        default_learner.adapt(lambda *step: ripples(*step, pitch=60), 1)
    first, later = (default_learner.adapt(ripples, n).policy_return for n in (1, 28))
    assert later > max(first, 85)


def test_fine_tuning_learns_what_the_skills_never_did(tmp_path):
    untrained = {"discovery_steps": 1, "meta_steps": 1, "ppo": {"width": 16, "batches": 1}}
    learner = umrl.train("point", out=tmp_path, infer={"patience": 0}, progress=False, **untrained)
    searched, tuned = (learner.adapt(reach, n).policy_return for n in (30, 200))
    assert searched < -25 < -10 < tuned


def beside_a_constant():
    space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    return gymnasium.wrappers.TransformObservation(Walker(), lambda x: np.append(x, 9.8), space)


def test_an_observation_that_never_varies_is_no_target(tmp_path):
    untrained = {"discovery_steps": 1, "meta_steps": 1, "preset": "smoke", "sim.horizon": 100}
    learner = umrl.train(beside_a_constant, out=tmp_path, progress=False, **untrained)
    core, env = learner.core, learner.run.simulator(beside_a_constant)
    for rng in np.random.default_rng(0).spawn(8):
        episodes = random_episodes(env, 1, rng)
        east = core.update(core.start(rng), episodes, episodes.next_obs[..., 0]).guess.task
        assert east[:6].tolist() == [1, 0, 0, 0, 0, 0]
        assert east[6] > 0


def test_a_learner_that_never_follows_its_model_still_searches(default_learner, monkeypatch):
    core = default_learner.core
    settings = core.settings.model_copy(update={"model_episodes": 0})
    monkeypatch.setattr(default_learner, "core", replace(core, settings=settings))
    assert default_learner.adapt(reach, episodes=5).policy_return > -4


@pytest.mark.parametrize(
    "ended, result, rank", [(True, 100, 1 / 4), (False, 100, 0), (True, 600, 0)]
)
def test_after_falls_it_tries_an_ordinary_task_and_not_the_luckiest(
    default_learner, ended, result, rank
):
    core, rng = default_learner.core, np.random.default_rng(0)
    state, known = core.start(rng), core.repertoire.filled().tasks
    state.guess.returns[: len(known)] = np.linspace(1000, 0, len(known))
    state.memory.ended[-1] = ended
    state.record.tasks[:2], state.record.tries[:2] = known[-2:], 2
    record = state.record._replace(means=np.full_like(state.record.means, result))
    plan = core._decide(state._replace(record=record, episodes=np.int32(4)), None, rng).plan
    assert (plan == known[int(rank * len(known))]).all()


def test_a_constant_reward_is_said_to_give_no_signal(default_learner):
    with pytest.warns(UmrlWarning, match="no signal"):
        result = default_learner.adapt(lambda *step: 0.1, episodes=3)
    assert (result.signal, result.explained) == (False, None)


def test_a_second_reward_compiles_nothing(default_learner, caplog):
    default_learner.adapt(reach, episodes=3)
    with jax.log_compiles():
        default_learner.adapt(lambda o, a, n: n[0], episodes=12, seed=1)
    assert "Compiling" not in caplog.text


def test_zero_shot_takes_no_episode_and_says_what_it_used(default_learner, tmp_path, capsys):
    reward = tmp_path / "reward.py"
    reward.write_text("def r(o, a, n): return -abs(n['x'] - 0.4) - abs(n['y'] + 0.3)")
    run, out = default_learner.run.folder.path, tmp_path / "policy"
    flags = ["--reward", f"{reward}:r", "--zero-shot", "--out", str(out), "--json"]
    assert main(["adapt", str(run), *flags]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["returns"], summary["env_steps"]) == ([], 0)
    assert summary["relabelled_steps"] == 512 * 24
    assert summary["policy_return"] > -6
    assert umrl.load_result(out).summary() == summary


def test_more_tasks_than_fit_in_memory_are_refused(default_learner, monkeypatch):
    monkeypatch.setattr("umrl.experiments.bench.MAX_VALUES", 1_000_000)
    with pytest.raises(UmrlError, match="lower count to"):
        umrl.evaluate(default_learner.run.folder.path, count=100)


def test_zero_shot_needs_stored_experience(goal_learner):
    with pytest.raises(UmrlError, match="--meta infer"):
        goal_learner.zero_shot(reach)


def test_infer_trains_on_a_family_that_cannot_be_aimed(tmp_path):
    sizes = {"ppo": {"width": 32, "steps_per_action": 1600}, "infer": {"repertoire": 256}}
    given = {"tasks": "goal", "meta": "infer", "meta_steps": 250_000, "progress": False}
    learner = umrl.train("point", out=tmp_path, **given, **sizes)
    assert umrl.load(tmp_path).adapt(reach, episodes=3).policy_return > 0.3 * STANDING_STILL
    assert learner.history[-1]["skill_reward"] > 0.5 * learner.history[0]["skill_reward"]


@pytest.mark.parametrize("method", ["slow+maml", "metra+infer"])
def test_the_stages_combine(method, tmp_path):
    discover, meta = method.split("+")
    given = {"discover": discover, "meta": meta, "discovery_steps": 3000, "meta_steps": 3000}
    umrl.train("point", out=tmp_path, preset="smoke", progress=False, **given)
    learner = umrl.load(tmp_path)
    assert len(learner.adapt(reach, episodes=4).returns) == 4
    assert method in umrl.write_report(tmp_path).read_text()
