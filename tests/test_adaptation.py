import subprocess
import sys
from functools import partial

import jax
import numpy as np
import pytest
from probes import FarWalker, Walker, episodes_of, play, reach

import umrl
from umrl import UmrlError, UmrlWarning
from umrl.baselines.controls import ZeroAction, shuffle
from umrl.baselines.sac import SacLearner
from umrl.baselines.scratch import Scratch
from umrl.envs import make_env
from umrl.experiments.adaptation import adapt_batch
from umrl.experiments.bench import Bench
from umrl.experiments.statistics import mean_interval
from umrl.settings import MamlSettings, SacSettings, SimSettings
from umrl.spec import EnvSpec
from umrl.tasks.designed import make_family
from umrl.tasks.labels import label_each


def test_adapt_counts_every_episode_and_its_policy_earns_the_stated_return(goal_learner):
    result = goal_learner.adapt(reach, episodes=107)
    assert (len(result.returns), result.env_steps, result.signal) == (107, 10_700, True)
    obs, total = np.zeros(2), 0
    for _ in range(100):
        obs = np.clip(obs + result.policy(obs), -1, 1)
        total += reach(None, None, obs)
    assert total == pytest.approx(result.policy_return, abs=1e-2)
    assert total > -15
    assert result.policy(np.zeros((3, 5, 2))).shape == (3, 5, 2)


def test_three_episodes_are_used_though_a_batch_is_twenty(goal_learner):
    none, few = (goal_learner.adapt(reach, episodes=n).policy_return for n in (0, 3))
    assert few > none


def test_a_scaled_and_shifted_reward_adapts_alike(goal_learner):
    plain = goal_learner.adapt(reach, episodes=60)
    scaled = goal_learner.adapt(lambda *step: 1000 * reach(*step) + 50, episodes=60)
    assert (scaled.policy_return - 5000) / 1000 == pytest.approx(plain.policy_return, abs=0.05)


def test_a_constant_reward_is_said_to_give_no_signal(goal_learner):
    with pytest.warns(UmrlWarning, match="no signal"):
        result = goal_learner.adapt(lambda *step: 0.1, episodes=200)
    assert not result.signal
    untouched = goal_learner.adapt(reach, episodes=0).policy
    np.testing.assert_array_equal(result.policy([0.1, 0.2]), untouched([0.1, 0.2]))
    agent = goal_learner.agent()
    with pytest.warns(UmrlWarning, match="no signal"):
        for _ in range(20):
            play(agent, lambda *step: 0.1, steps=2)


def test_an_ending_stops_the_episode(goal_learner):
    result = goal_learner.adapt(lambda *step: 1, 5, ends=lambda o, a, n: abs(n["x"]) > 0.1)
    assert result.env_steps == result.returns.sum() < 500


def test_a_second_reward_compiles_nothing(goal_learner, caplog):
    goal_learner.adapt(reach, episodes=40)
    with jax.log_compiles():
        goal_learner.adapt(lambda o, a, n: n[0], episodes=60, seed=1)
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1.0)
    assert "Compiling" in caplog.text


def test_an_agent_learns_in_the_users_loop_and_measuring_changes_nothing(goal_learner):
    watched, unwatched = goal_learner.agent(seed=3), goal_learner.agent(seed=3)
    frozen = watched.policy
    first_action = frozen([0, 0])
    for episode in range(60):
        play(watched), play(unwatched)
        if episode % 25 == 0:
            play(watched, explore=False)
    ends = [play(agent, explore=False) for agent in (watched, unwatched)]
    np.testing.assert_array_equal(*ends)
    assert np.linalg.norm(ends[0] - [0.4, -0.3]) < 0.2
    assert (len(watched.returns), len(unwatched.returns)) == (64, 61)
    np.testing.assert_array_equal(frozen([0, 0]), first_action)


def test_an_agent_learns_from_the_action_that_was_applied(goal_learner):
    def taught(sign):
        agent = goal_learner.agent()
        for episode in range(20):
            push = 0.05 if episode % 2 else -0.05
            agent.act([0, 0])
            agent.observe([0, 0], sign * push, truncated=True, action=[push, 0])
        return agent.act([0, 0], explore=False)[0]

    assert taught(1) > goal_learner.agent().act([0, 0], explore=False)[0] > taught(-1)


def test_an_agent_counts_long_and_abandoned_episodes_once(goal_learner):
    agent = goal_learner.agent()
    play(agent, lambda *step: 1, steps=250)
    agent.act([0, 0])
    agent.observe([0, 0], 2)
    agent.end_episode()
    agent.end_episode()
    assert agent.returns == [250, 2]


def test_an_agent_refuses_bad_input_and_carries_on(goal_learner):
    agent = goal_learner.agent()
    with pytest.raises(UmrlError, match="call act"):
        agent.observe([0, 0], 1)
    for obs, message in [
        ([0, 0, 0], "shape"),
        ([0, np.nan], "NaN"),
        ({}, "numbers"),
        ([[0, 0]] * 2, "rows"),
    ]:
        with pytest.raises(UmrlError, match=message):
            agent.act(obs)
    agent.act([0, 0])
    with pytest.raises(UmrlError, match="nan"):
        agent.observe([0, 0], np.nan)
    agent.observe([0, 0], 1, terminated=True)
    assert agent.returns == [1]


def test_a_plain_gymnasium_environment_goes_through_every_stage(tmp_path):
    given = {"preset": "smoke", "sim": {"horizon": 20}, "meta_steps": 40_000}
    learner = umrl.train(Walker, out=tmp_path, progress=False, **given)
    assert learner.adapt("env", episodes=3).policy_return > -5
    evaluation = umrl.evaluate(tmp_path, env=Walker, progress=False)
    assert evaluation["methods"][2]["mean"][0][0] == pytest.approx(-10, abs=0.3)  # standing still
    assert "own reward" in umrl.write_report(tmp_path).read_text()

    loaded = umrl.load(tmp_path)
    assert loaded.agent().act([0, 0]).shape == (2,)
    with pytest.raises(UmrlError, match="name it again"):
        loaded.adapt("env")
    with pytest.raises(UmrlError, match="another environment"):
        umrl.load(tmp_path, env="Pendulum-v1").adapt("env")


def test_a_policy_for_observations_near_1000_reloads_in_a_new_process(tmp_path):
    given = {"preset": "smoke", "sim": {"horizon": 20}, "discovery_steps": 1, "meta_steps": 1}
    learner = umrl.train(FarWalker, out=tmp_path / "run", progress=False, **given)
    result = learner.adapt("env", episodes=40, out=tmp_path / "policy")
    points = [[1000.0, 1000.0], [1000.5, 999.8]]
    code = f"""import umrl
print(umrl.load_result('policy').policy({points}).tolist())
print(umrl.load('run').agent().policy({points}).tolist())"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    expected = [policy(points).tolist() for policy in (result.policy, learner.agent().policy)]
    assert printed.splitlines() == list(map(str, expected))
    assert expected[0][0] != expected[0][1]


@pytest.mark.parametrize(
    ("make", "episodes"),
    [
        (lambda spec: Scratch(0.01, spec, MamlSettings(width=16)), 1200),
        (lambda spec: SacLearner(spec, 60, SacSettings(width=32, batch=64, discount=0.9)), 60),
    ],
)
def test_the_learning_controls_reach_a_goal(make, episodes):
    env = make_env("point", SimSettings(horizon=20))
    label = partial(label_each, make_family("point", "goal"), np.float32([[0.4, 0], [0, -0.4]]))
    curve = adapt_batch(make(env.spec), env, label, 2, [0, episodes], np.random.default_rng(0))
    assert (curve.after[0] < -6).all()
    assert (curve.after[episodes] > -3).all()


def test_the_zero_action_is_zero_in_the_actuators_units():
    spec = EnvSpec(("x",), (-1.0, 2.0), (3.0, 4.0), 1)
    control = ZeroAction(spec)
    choice = control.act(control.start(None), None, np.ones(2), 0)
    np.testing.assert_allclose(spec.to_action(choice), [0, 2])


def test_shuffling_moves_rewards_among_real_steps_only():
    _, episodes, rewards = episodes_of([3, 10, 0, 6], 10)
    shuffled = np.asarray(shuffle(jax.random.key(0), jax.numpy.array(rewards), episodes.valid))
    assert sorted(shuffled[episodes.valid]) == sorted(rewards[episodes.valid])
    assert (shuffled != rewards)[episodes.valid].mean() > 0.7


def test_test_tasks_and_tuning_tasks_are_different_draws():
    bench = partial(Bench, None, make_family("point", "goal"), count=20, seed=0)
    assert not np.isin(bench(name="test tasks").tasks, bench(name="tuning tasks").tasks).any()


def test_an_interval_matches_the_t_table():
    margin = 2.776 * np.sqrt(250 / 5)
    expected = [20, 20 - margin, 20 + margin]
    assert mean_interval(np.array([0, 10, 20, 30, 40])) == pytest.approx(expected, abs=0.01)
