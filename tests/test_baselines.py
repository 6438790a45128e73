"""VIME, and the best skill with fine-tuning."""

import jax
import numpy as np
import pytest

from umrl.baselines.best_skill import BestSkill
from umrl.baselines.scratch import Scratch
from umrl.baselines.vime import Posterior, Vime, information_gain
from umrl.compare_settings import VimeSettings
from umrl.discovery.skills import Skills
from umrl.envs.point import Point
from umrl.envs.rollout import random_episodes, rollout
from umrl.experiments.adaptation import Adaptation
from umrl.experiments.bench import Bench
from umrl.rl.networks import Mlp, Normalizer
from umrl.rl.replay import Transitions
from umrl.settings import MamlSettings
from umrl.tasks.designed import make_family

rng = np.random.default_rng


def test_the_information_gain_matches_a_worked_value():
    """One weight for the state, one for the action, and a bias: y = w s + v a + b."""
    mean = Mlp([np.array([[1.0], [2.0]])], [np.array([0.5])], False)
    sigma, noise = np.array([0.5, 0.2, 0.1]), np.array([[1.0, -1.0, 2.0], [0.0, 1.0, -1.0]])
    step = Transitions(np.array([2.0]), np.array([-1.0]), np.array([3.0]), None)
    # The two draws predict 1.9 and 0.2, and the likelihood's variance is 4.
    slopes = np.array([[-1.1], [-2.8]]) / 4 * [2, -1, 1]
    by_mean, by_sigma = slopes.mean(0), (slopes * noise).mean(0)
    expected = 1e-4 * (sigma**2 * (by_mean**2 + by_sigma**2 / 2)).sum()
    posterior = Posterior(mean, np.log(np.expm1(sigma)))
    assert information_gain(posterior, step, noise, 2) == pytest.approx(expected, rel=1e-5)
    assert information_gain(posterior, step, noise, 1e-3) == 1000
    kl = np.log(0.5 / sigma) + (sigma**2 + np.array([1, 4, 0.25])) / 0.5 - 0.5
    assert posterior.divergence(0.5) == pytest.approx(kl.sum(), rel=1e-5)


def test_vime_goes_where_random_actions_do_not_and_fine_tuning_starts_there():
    env, policy = Point(30), MamlSettings(width=16)
    vime = Vime(env.spec, VimeSettings(episodes=20, updates=50, max_kl=0.05), policy)
    state = vime.init(rng(0))
    for index in range(25):
        state, metrics = vime.advance(state, env, index, rng(index))
    assert metrics["env_steps"] == 600
    learner = Scratch(0.0, env.spec, policy, state[:2])
    adaptation = Adaptation(learner, 1, rng(0))
    episodes = jax.device_get(rollout(env, adaptation.actor(True), (1, 20), rng(0)))
    reach, random = (
        np.abs(x.path[..., -1, :]).max(-1).mean()
        for x in (episodes, random_episodes(env, 20, rng(0)))
    )
    assert reach > 2 * random
    adaptation.record(episodes, episodes.next_obs[..., 0])
    assert np.array_equal(adaptation.states(True)[0].normalizer.std, state.normalizer.std)


def test_choosing_among_four_skills_takes_four_counted_episodes_and_fine_tuning_follows():
    env, corners = Point(30), 0.4 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]], np.float32)
    weights = np.zeros((6, 4), np.float32)
    weights[:2, :2], weights[2:, :2] = -5 * np.eye(2), 5 * corners
    skills = Skills(Mlp([weights], [np.zeros(4, np.float32)], False), Normalizer.identity(2), 1)
    bench = Bench(env, make_family("point", "goal"), "test tasks", 6, 0)
    learner = BestSkill.of(0.1, skills, env.spec, MamlSettings(episodes=8))
    curve = bench.run("", learner, [0, 4, 124])
    assert curve.returns.shape == (6, 124)
    assert all(len(set(row)) == 4 for row in curve.returns[:, :4])
    assert curve.after[4] == pytest.approx(curve.returns[:, :4].max(1))
    assert curve.shown[4].path[:, -1] == pytest.approx(0.4 * np.sign(bench.tasks), abs=0.02)
    assert curve.after[124].mean() > 0.6 * curve.after[4].mean()
