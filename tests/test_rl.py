import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree
from probes import Counter, episodes_of

from umrl.envs import make_env
from umrl.envs.rollout import random_episodes
from umrl.rl.advantages import advantages, linear_baseline, returns_to_go
from umrl.rl.networks import Gaussian, Normalizer, fit_normalizer, make_mlp, make_policy
from umrl.rl.policy_gradient import make_samples, objective
from umrl.rl.replay import empty_replay
from umrl.rl.sac import init_sac, sac_update, sample_choice, values
from umrl.rl.trpo import conjugate_gradient, fisher_product, trust_region_step
from umrl.settings import SacSettings, SimSettings

advantages = jax.jit(advantages)


def rng(seed=0):
    return np.random.default_rng(seed)


def test_gaussian_formulas():
    p = Gaussian(jnp.array([0.0, 1.0]), jnp.log(jnp.array([1.0, 2.0])))
    q = Gaussian(jnp.array([1.0, 1.0]), jnp.log(jnp.array([2.0, 2.0])))
    x = np.array([0.3, -1.0])
    assert p.log_prob(x) == pytest.approx(scipy.stats.norm([0, 1], [1, 2]).logpdf(x).sum())
    assert p.kl_to(q) == pytest.approx(np.log(2) + 2 / 8 - 0.5)


def test_returns_to_go():
    np.testing.assert_allclose(returns_to_go(jnp.array([[1.0, 2, 4]]), 0.5), [[3, 4, 4]])


def test_the_baseline_matches_least_squares():
    _, episodes, returns = episodes_of([30, 20, 30], 30)
    valid, obs = episodes.valid, episodes.obs
    time = np.broadcast_to(np.arange(30), valid.shape)[valid, None] / 100
    rewards = rng().normal(size=valid.shape)
    previous = np.hstack([np.full((3, 1), rewards[:, 0].mean()), rewards[:, :-1]])[valid, None]
    cubic = time ** np.arange(4)
    features = np.hstack([obs[valid], obs[valid] ** 2, cubic, previous * cubic])
    expected = features @ np.linalg.lstsq(features, returns[valid])[0]
    np.testing.assert_allclose(
        linear_baseline(obs, rewards, returns, valid)[valid], expected, atol=2e-3
    )


@given(st.integers(0, 99), st.floats(1e-20, 1e20), st.floats(-100, 100))
def test_advantages_ignore_the_scale_and_offset_of_rewards(seed, scale, offset):
    _, episodes, rewards = episodes_of([20] * 4, 20, seed=seed)
    plain, changed = (
        advantages(episodes.obs, r, episodes.valid, episodes.terminated, 0.99, 0.9)
        for r in (rewards, scale * (rewards + offset))
    )
    assert (plain.mean(), plain.std()) == pytest.approx((0, 1), abs=1e-4)
    np.testing.assert_allclose(changed, plain, atol=2e-3)


@pytest.mark.parametrize(
    ("reward", "terminated", "sign"), [(-1, True, 1), (1, True, -1), (-0.1, False, 0)]
)
def test_an_ending_changes_the_return_and_a_time_limit_does_not(reward, terminated, sign):
    _, episodes, _ = episodes_of([3, 10, 10], 10, terminated=[terminated, False, False])
    rewards = np.full((3, 10), reward, np.float32)
    found = advantages(0 * episodes.obs, rewards, episodes.valid, episodes.terminated, 0.9, 1)
    assert np.sign(found[0, 0] - found[1, 0]) == sign


def test_padding_and_a_constant_feature_leave_the_gradient_alone():
    def gradient(horizon, junk):
        spec, episodes, rewards = episodes_of([1, 3, 10], horizon, terminated=[True, False, False])
        episodes.path[..., 1] = 7.3
        episodes.choices[~episodes.valid] = rewards[~episodes.valid] = junk
        episodes.next_obs[~episodes.valid] = junk
        samples = make_samples(fit_normalizer(episodes), episodes, rewards, 0.99, 0.9)
        return ravel_pytree(jax.grad(objective)(make_policy(rng(), spec, 8, 1.0), samples))[0]

    tight = gradient(10, junk=0)
    assert 0 < np.abs(tight).max() < np.inf
    np.testing.assert_allclose(gradient(25, junk=1e4), tight, atol=1e-4)


def test_the_gauss_newton_product_is_the_hessian_of_the_kl():
    spec, episodes, _ = episodes_of([12], 20)
    policy, obs, valid = make_policy(rng(), spec, 4, 0.5), episodes.obs[0], episodes.valid[0]
    flat, unravel = ravel_pytree(policy)
    hessian = jax.hessian(lambda x: policy(obs).kl_to(unravel(x)(obs))[:12].mean())(flat)
    vector = jnp.asarray(rng().normal(size=flat.size), jnp.float32)
    product = fisher_product(lambda p: p(obs), policy, valid)(unravel(vector))
    np.testing.assert_allclose(ravel_pytree(product)[0], hessian @ vector, atol=1e-4)


@given(st.integers(0, 999))
def test_conjugate_gradients_solve_a_small_system(seed):
    root, target = rng(seed).normal(size=(4, 4)), rng(seed + 1).normal(size=4)
    matrix = root @ root.T + np.eye(4)
    solution, size = map(np.asarray, _solve(matrix, target))
    np.testing.assert_allclose(solution, np.linalg.solve(matrix, target), atol=1e-4)
    assert size == pytest.approx(solution @ matrix @ solution, rel=1e-3)


_solve = jax.jit(lambda matrix, target: conjugate_gradient(lambda x: matrix @ x, target))


@pytest.mark.parametrize(("slope", "expected"), [(1, 0.1 * 0.8**2), (-1, 0), (jnp.nan, 0)])
def test_the_line_search_shrinks_into_the_region_or_stays(slope, expected):
    # The curvature promises a KL of x^2 / 2, and the true one is twice that.
    stepped, _ = trust_region_step(
        jnp.zeros(1), jnp.ones(1), lambda x: x, lambda x: (slope * x[0], x[0] ** 2), 0.005, 0
    )
    assert stepped[0] == pytest.approx(expected)


def test_replay_draws_real_steps_evenly_and_never_across_a_reset():
    env = make_env(Counter, SimSettings(horizon=5))
    replay = empty_replay(env.spec, 8, 1)
    for seed in range(3):  # the ring wraps
        replay = replay.add(random_episodes(env, 3, rng(seed)), np.zeros((3, 1)))

    def count(counts, rows, steps, key):
        batch = replay.transitions(rows, steps)
        ends = (replay.episodes.lengths[rows] == 3) & (steps == 2)
        wrong = (batch.next_obs[:, 0] != batch.obs[:, 0] + 1) | (batch.terminated != ends)
        return counts.at[rows, steps].add(1), {"wrong": wrong.mean()}

    counts, metrics = replay.train(count, jnp.zeros((8, 5)), 100, 256, jax.random.key(0))
    valid = np.asarray(replay.episodes.valid)
    assert set(valid.sum(1)) == {3, 5}
    assert metrics["wrong"] == 0
    np.testing.assert_allclose(counts, valid * 25_600 / valid.sum(), rtol=0.15)


def test_the_squashed_log_probability_follows_the_change_of_variables():
    actor = make_mlp(rng(), 1, 4, 2)
    obs, noise = jnp.ones(1), jnp.array([0.7])
    slope = jax.grad(lambda n: sample_choice(actor, obs, n)[0][0])(noise)[0]
    expected = scipy.stats.norm.logpdf(0.7) - np.log(slope)
    assert sample_choice(actor, obs, noise)[1] == pytest.approx(expected, abs=1e-5)


def train_sac(reward, terminated):
    """On episodes of one step, from one state back to itself."""
    settings = SacSettings(
        width=32, batch=64, discount=0.9, polyak=0.05, temperature=1e-3, learn_temperature=False
    )
    spec, episodes, _ = episodes_of([1] * 200, 1, obs_size=1, terminated=terminated)
    episodes.path[:] = 1
    replay = empty_replay(spec, 200, 1).add(episodes, np.zeros((200, 1)))

    def step(state, rows, steps, key):
        batch = replay.transitions(rows, steps)
        return sac_update(state, batch, reward(batch.choices[:, 0]), key, settings)

    return replay.train(step, init_sac(rng(), 1, 1, settings), 3000, 64, jax.random.key(0))[0]


@pytest.mark.parametrize(("terminated", "value"), [(False, 10), (True, 1)])
def test_sac_bootstraps_at_a_time_limit_and_not_at_an_ending(terminated, value):
    state = train_sac(jnp.ones_like, terminated)
    found = values(state.critics, jnp.ones((1, 1)), jnp.zeros((1, 1)))
    np.testing.assert_allclose(found, value, rtol=0.03)


def test_sac_finds_the_best_action():
    state = train_sac(lambda choice: -((choice - 0.4) ** 2), terminated=True)
    assert sample_choice(state.actor, jnp.ones(1), 0)[0][0] == pytest.approx(0.4, abs=0.1)


def test_the_normalizer_standardises_real_steps_only():
    _, episodes, _ = episodes_of([5, 50], 50)
    episodes.path[:] += 1000
    normalised = fit_normalizer(episodes)(episodes.next_obs[episodes.valid])
    np.testing.assert_allclose([normalised.mean(0), normalised.std(0) - 1], 0, atol=1e-3)
    np.testing.assert_array_equal(Normalizer.identity(2)(jnp.array([3.0, 1e9])), [3, 10])


def test_advantages_match_a_slow_sum_of_errors():
    _, episodes, rewards = episodes_of([12] * 6, 12)
    centred = (rewards - rewards.mean()) / np.abs(rewards - rewards.mean()).max()
    returns = returns_to_go(jnp.array(centred), 0.9)
    baseline = np.pad(
        linear_baseline(episodes.obs, centred, returns, episodes.valid), [(0, 0), (0, 1)]
    )
    errors = centred + 0.9 * baseline[:, 1:] - baseline[:, :-1]
    slow = [[sum(0.45**k * e for k, e in enumerate(row[t:])) for t in range(12)] for row in errors]
    found = advantages(episodes.obs, rewards, episodes.valid, episodes.terminated, 0.9, 0.5)
    np.testing.assert_allclose(found, scipy.stats.zscore(slow, axis=None), atol=1e-3)
