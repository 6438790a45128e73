import warnings

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st
from probes import Cliff, Walker, discover, episodes_of
from scipy import stats

import umrl
from umrl.discovery.coverage import separation
from umrl.discovery.dads import Dads, DadsModel, dads_reward
from umrl.discovery.skills import Scales, importance
from umrl.discovery.sumr import Outcomes, scatter, spread_out
from umrl.envs import make_env
from umrl.envs.rollout import random_episodes
from umrl.experiments.methods import make_discovery
from umrl.presets import resolve
from umrl.rl.networks import Mlp, Normalizer
from umrl.rl.replay import Transitions
from umrl.rl.sac import choice_log_prob
from umrl.settings import DadsSettings, SimSettings
from umrl.tasks.labels import label_pool

QUICK = {
    "sim.horizon": 10,
    "skills": {"updates_per_step": 0.3, "width": 32, "discount": 0.8, "episodes": 24},
    "dads.learning_rate": 3e-3,
    "snapshots.skills": 12,
}
PLAIN = Scales(Normalizer.identity(1), None)


class Puck(gymnasium.Env):
    """A position and a velocity on a line. The action pushes, and friction holds back."""

    observation_space = Box(-np.inf, np.inf, (3,), np.float64)
    action_space = Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        self.state = np.array([0.0, 0.0, 7.0])  # the last never changes
        return self.state, {}

    def step(self, action):
        velocity = 0.7 * self.state[1] + 0.3 * action[0]
        self.state = np.array([self.state[0] + velocity, velocity, 7.0])
        return self.state, 0.0, False, False, {}


def test_the_reward_matches_worked_values():
    q = np.log([0.6, 0.3, 0.1, 0.2])
    assert dads_reward(q[0], q) == pytest.approx(np.log(0.6 / 0.3))
    assert dads_reward(q[2], q) == pytest.approx(np.log(0.1 / 0.3))
    assert dads_reward(0.0, np.array([0, -1e4, -1e4])) == pytest.approx(np.log(3))
    assert dads_reward(0.0, np.array([0, 1e4])) == pytest.approx(np.log(2) - 50)


@pytest.mark.parametrize("shown", [0.0, 1.0])
@pytest.mark.parametrize("discrete", [None, 2])
def test_tasks_pay_what_a_slow_mixture_gives(discrete, shown):
    method = Dads((0,), DadsSettings(components=2, discrete=discrete))
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(3, 4))
    rivals = np.eye(2) if discrete else rng.uniform(-1, 1, (9, 2))
    change = Normalizer(np.array([0.1]), np.array([2.0]))
    model = DadsModel(
        Mlp([weights], [np.zeros(4)], False), change, np.eye(1), np.array([shown]), rivals
    )
    episodes, skill = episodes_of([4], 4, obs_size=1)[1], np.array([0.0, 1.0])

    def q(obs, next_obs, skill):
        logits, means = (np.r_[shown * obs, skill] @ weights).reshape(2, 2).T
        densities = stats.norm(means).pdf((next_obs - obs - 0.1) / 2)
        return densities @ np.exp(logits) / np.exp(logits).sum()

    everyone = rivals if discrete else [skill, *rivals]
    expected = [
        np.log(q(*pair, skill) / np.mean([q(*pair, other) for other in everyone]))
        for pair in zip(episodes.obs[0], episodes.next_obs[0], strict=True)
    ]
    np.testing.assert_allclose(
        method.tasks(model, PLAIN).label(skill, episodes)[0][0], expected, atol=1e-5
    )


def test_importance_weights_are_clipped_ratios_and_weigh_only_the_loss():
    now, then = np.log([0.3, 0.5, 1e-30]), np.log([0.1, 0.001, 0.5])
    np.testing.assert_allclose(importance(now, then, 10), [3, 10, 0.1], rtol=1e-5)

    # One Gaussian at 0: changes of 1 and 2 cost 1/2 and 2.
    method = Dads((0,), DadsSettings(components=1))
    model = jax.tree.map(np.zeros_like, method.init_model(np.random.default_rng(0), 1))
    model = model._replace(change=Normalizer.identity(1), whitening=np.eye(1))
    batch = Transitions(np.zeros((2, 1)), None, np.array([[1.0], [2.0]]), None, np.array([3, 0.1]))
    loss, assessment = method.assess(model, PLAIN, batch, np.ones((2, 2)), jax.random.key(0))
    assert loss == pytest.approx((3 * 0.5 + 0.1 * 2) / 2)
    np.testing.assert_allclose(assessment.rewards, 0, atol=1e-6)


def test_off_policy_keeps_the_probabilities_that_its_choices_had():
    # A Gaussian of mean 0.2 and deviation 0.5, squashed.
    actor = Mlp([np.zeros((1, 2))], [np.array([0.2, np.log(0.5)])], False)
    density = stats.norm(0.2, 0.5).pdf(np.arctanh(0.6)) / (1 - 0.6**2)
    assert choice_log_prob(actor, np.zeros(1), np.array([0.6])) == pytest.approx(np.log(density))

    env, rng = make_env("point", SimSettings()), np.random.default_rng(0)
    settings = resolve("point", {"preset": "smoke", "discover": "off-dads"})
    trainer = make_discovery(settings, env.spec).trainer
    first, _ = trainer.advance(trainer.init(rng), env, 0, rng)
    second, _ = trainer.advance(first, env, 1, rng)
    then, now = (
        trainer.skills(s).log_probs(second.replay.notes, second.replay.episodes)
        for s in (first, second)
    )
    np.testing.assert_allclose(second.log_probs[:8], np.log(1 / 4))
    np.testing.assert_allclose(second.log_probs[8:16], then[8:16], atol=1e-4)
    assert np.abs(now - then)[8:16].max() > 0.01


@pytest.mark.parametrize(("method", "discrete"), [("dads", None), ("off-dads", 4)])
def test_skills_go_far_and_their_own_tasks_pay_them_best(method, discrete):
    found, _ = discover("point", 60, discover=method, **QUICK, **{"dads.discrete": discrete})
    assert len(found.experience.valid) == (24 if method == "dads" else 216)
    ends, skills = np.asarray(found.experience.path[:, -1]), np.asarray(found.experience_skills)
    assert separation(ends, skills).min() > 0.6
    assert np.linalg.norm(found.snapshots.ends[-1], axis=1).mean() > 0.45  # random actions: 0.23
    paid = label_pool(found.tasks, skills[:24], found.experience)[1].mean(-1)
    assert np.diag(paid).mean() > 0.2 > 0 > paid.mean()


def test_a_discriminator_learns_the_skills_and_changes_nothing_in_them():
    given = {"discover": "off-dads", "dads.discrete": 4, **QUICK}
    plain, _ = discover("point", 60, **given)
    judged, history = discover("point", 60, **given, **{"dads.tasks": "discriminator"})
    np.testing.assert_allclose(judged.snapshots.ends, plain.snapshots.ends, atol=0.05)
    assert history[-1]["accuracy"] > 0.8
    assert judged.tasks.label(np.eye(4)[0], judged.experience)[0].max() <= 0


def test_skills_do_not_learn_to_fall():
    found, _ = discover(Cliff, 50, discover="off-dads", **QUICK)
    random = random_episodes(
        make_env(Cliff, SimSettings(horizon=10)), 200, np.random.default_rng(0)
    )
    assert found.experience.terminated.mean() < random.terminated.mean()


def test_sumr_takes_goals_in_velocity_from_snapshots_spread_over_training():
    given = {"discover": "sumr", "features": ["obs_1"], "snapshots.count": 4, "dads.dimensions": 1}
    found, history = discover(Puck, 60, **given, **QUICK)
    steps, ends = found.snapshots.env_steps, found.snapshots.ends
    total = sum(row["env_steps"] for row in history)
    assert ends.shape == (4, 12, 1)
    assert (np.abs(steps / total - [0.25, 0.5, 0.75, 1]) < 0.15).all()
    assert total > 60 * 240  # the snapshots' episodes count too
    assert np.ptp(ends[-1]) > 1  # of the 2 that the puck's velocity can span
    goals = found.tasks.sample(np.random.default_rng(0), 2000)
    np.testing.assert_array_equal(np.unique(goals), np.unique(ends))
    episodes = episodes_of([3], 3, obs_size=3)[1]
    rewards = found.tasks.label(np.float32([0.5]), episodes)[0]
    np.testing.assert_allclose(rewards, -np.abs(episodes.next_obs[..., 1] - 0.5))


def test_sumr_keeps_the_last_snapshot_a_number_or_those_that_can_be_told_apart():
    def goals(**sumr):
        found, _ = discover("point", 20, discover="sumr", sumr=sumr, **QUICK)
        return found.tasks.goals[: found.tasks.count], found.snapshots.ends

    last, ends = goals(last_only=True)
    np.testing.assert_array_equal(last, ends[-1])
    assert len(goals()[0]) == 120
    assert len(np.unique(goals(tasks=7)[0], axis=0)) == 7
    assert 2 < len(goals(tasks="auto")[0]) < 60


def test_the_scatter_of_a_skill_decides_how_many_goals_differ():
    skills, ends = (
        np.array([[0.0], [0.01], [1], [1.01]]),
        np.array([[0, 0], [1, 1], [9, 9], [9, 7]]),
    )
    assert scatter(ends, skills) == 2
    assert spread_out(ends, 4, 2).tolist() == [[9, 7], [0, 0]]
    assert len(spread_out(ends, 4, 1.9)) == 4


@given(st.integers(0, 1000), st.floats(0.05, 0.5))
def test_kept_goals_are_apart_and_leave_none_far_from_them(seed, apart):
    goals = np.random.default_rng(seed).random((40, 2))
    kept = spread_out(goals, 40, apart)
    assert (np.abs(kept - kept[:, None]).sum(-1) + np.eye(len(kept)) > apart).all()
    assert np.abs(kept - goals[:, None]).sum(-1).min(1).max() <= apart


def test_features_that_never_change_are_named_and_harmless_beside_others(tmp_path):
    given = {"preset": "smoke", "discover": "sumr", "sim": {"horizon": 10}, "progress": False}
    with pytest.raises(umrl.UmrlError, match=r"change none of the observations.*--features"):
        umrl.train(Puck, out=tmp_path, features=["obs_2"], **given)
    found, history = discover(Puck, 3, discover="sumr", **QUICK)
    assert np.isfinite([row["skill_reward"] for row in history]).all()
    assert (found.tasks.goals[:, 2] == 7).all()  # the whole observation


def test_snapshots_without_spread_are_named():
    env, rng = make_env(Walker, SimSettings(horizon=10)), np.random.default_rng(0)
    trainer = make_discovery(resolve("any", {"preset": "smoke", "discover": "sumr"}), env.spec)
    state = trainer.init(rng)
    for index in range(6):
        state, _ = trainer.advance(state, env, index, rng)
    with warnings.catch_warnings(action="error"):
        assert trainer.discovered(state).tasks.count == 12
    state.kept.ends[0] = 3
    with pytest.warns(umrl.UmrlWarning, match="no goals from 1 of"):
        assert trainer.discovered(state).tasks.count == 8
    state.kept.ends[:] = 3
    with pytest.raises(umrl.UmrlError, match="every skill ends at the same value"):
        trainer.discovered(state)


def test_discovery_stops_once_coverage_no_longer_grows_but_not_in_the_warm_up():
    def stops(cells, **skills):
        settings = resolve("point", {"discover": "off-dads", "skills": skills})
        trainer = make_discovery(settings, make_env("point", SimSettings()).spec)
        return trainer.converged([{"cells": count} for count in cells])

    rising, noise = np.linspace(50, 500, 200), np.random.default_rng(0).normal(0, 10, 400)
    level, falling = (np.r_[rising, np.linspace(500, end, 200)] + noise for end in (500, 300))
    assert stops(level)
    assert stops(falling)
    assert not stops(level, stop_after=401)
    assert not stops(level, stop_tolerance=0)
    assert not stops(np.linspace(50, 500, 400) + noise)
    assert not stops(50 + noise)  # skills that have not started to move


def test_the_fan_spreads_skills_evenly_around_standing_still():
    method, rng = Dads((0, 1), DadsSettings(fan=1)), np.random.default_rng(0)
    drift = Normalizer(np.array([0.5, -1]), np.array([1.0, 2]))
    dynamics = method.tasks(method.init_model(rng, 2)._replace(change=drift), PLAIN)
    np.testing.assert_allclose(dynamics.fanned(np.zeros((1, 2))), [[-0.5, 0.5]])
    changes = dynamics.fanned(method.sample_skills(rng, 5000))
    np.testing.assert_allclose(np.cov(changes.T), np.eye(2), atol=0.05)


@pytest.mark.parametrize("count", [3, 5, 20])
def test_discrete_skills_fan_out_on_a_circle(count):
    method = Dads((0, 1), DadsSettings(fan=1, discrete=count))
    dynamics = method.tasks(method.init_model(np.random.default_rng(0), 2), PLAIN)
    circle = 2**0.5 * np.exp(2j * np.pi * np.arange(count) / count)
    np.testing.assert_allclose(np.asarray(dynamics.fanned(np.eye(count))) @ [1, 1j], circle, 1e-5)


def test_tasks_on_the_way_fill_the_gap_between_standing_and_far_outcomes():
    goals = np.float32([[1, 1]] * 7 + [[11, 1], [1, -29], [99, 99]])
    tasks = Outcomes(goals, 9, (0, 1), True).sample(np.random.default_rng(0), 4000) - 1
    east, south = tasks[tasks[:, 1] == 0, 0], -tasks[tasks[:, 0] == 0, 1]
    assert (len(east) + len(south), len(south) / 4000) == (4000, pytest.approx(0.75, abs=0.03))
    assert np.quantile(south, [0.5, 1]) == pytest.approx([30 / 4, 30], rel=0.1)
