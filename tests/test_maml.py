from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from probes import Cliff, episodes_of

import umrl
from umrl.envs import make_env
from umrl.interfaces import Discovered
from umrl.meta.maml import Maml, MamlLearner, init_state, inner_step, meta_gradient, post_update
from umrl.rl.networks import GaussianPolicy, make_policy
from umrl.rl.policy_gradient import Samples, make_samples
from umrl.rl.stopping import has_levelled
from umrl.settings import MamlSettings, SimSettings
from umrl.tasks.designed import make_family


@pytest.mark.parametrize(("first_order", "expected"), [(True, 2.0), (False, 1.5)])
def test_each_order_matches_its_analytic_gradient(first_order, expected):
    # With a constant mean m, the objectives are -(1 - m)^2 / 2 inside and -(2.25 - m)^2 / 2
    # outside. From m = 0 a step of 0.25 gives m' = 0.25, and dm'/dm = 0.75.
    def towards(target):
        return Samples(jnp.zeros((1, 1)), jnp.full((1, 1), target), jnp.ones(1), jnp.ones(1, bool))

    policy = GaussianPolicy(jax.tree_util.Partial(jnp.add, jnp.zeros(1)), jnp.zeros(1))
    settings = MamlSettings(inner_rate=0.25, first_order=first_order)
    gradient, adapted = meta_gradient(policy, [towards(1.0)], towards(2.25), settings)
    assert adapted.mean.item() == pytest.approx(0.25)
    # The inner step also moves log std, by 0.25 ((1 - m)^2 - 1): a slope of -0.5 in m, times
    # the outer objective's slope of 2^2 - 1 in log std.
    through_spread = 0 if first_order else -0.5 * 3
    assert ravel_pytree(gradient.mean)[0].item() == pytest.approx(expected + through_spread)


def test_the_meta_gradient_of_three_inner_steps_matches_finite_differences():
    rng = np.random.default_rng(0)
    settings = MamlSettings(inner_rate=0.3, inner_steps=3)
    with jax.enable_x64():
        *inner, outer = (
            Samples(
                rng.normal(size=(9, 2)), rng.normal(size=(9, 1)), rng.normal(size=9), np.ones(9)
            )
            for _ in range(4)
        )
        policy = jax.tree.map(np.float64, make_policy(rng, episodes_of([1], 1)[0], 3, 1.0))
        flat, unravel = ravel_pytree(policy)

        @jax.jit
        def gain(x):
            adapted = post_update(unravel(x), inner, outer.obs, settings)
            return (adapted.log_prob(outer.choices) * outer.advantages).mean()

        slopes = [(gain(flat + h) - gain(flat - h)) / 2e-6 for h in 1e-6 * np.eye(flat.size)]
        gradient = jax.jit(meta_gradient, static_argnums=3)(policy, inner, outer, settings)[0]
        np.testing.assert_allclose(ravel_pytree(gradient)[0], slopes, atol=1e-6)


@pytest.mark.parametrize(("inner_steps", "first_order"), [(1, False), (2, True)])
def test_an_iteration_samples_one_pool_and_stays_in_its_region(inner_steps, first_order):
    env, rng = make_env("point", SimSettings(horizon=10)), np.random.default_rng(0)
    sizes = {"tasks": 3, "episodes": 5, "outer_episodes": 4, "width": 8}
    settings = MamlSettings(inner_steps=inner_steps, first_order=first_order, **sizes)
    trainer = Maml(env.spec, Discovered(make_family("point", "goal")), settings)
    _, metrics = trainer.advance(trainer.init(rng), env, 1, rng)
    assert metrics["episodes"] == 5 + 3 * 5 * (inner_steps - 1) + 3 * 4
    assert metrics["env_steps"] == 10 * metrics["episodes"]
    assert 0 < metrics["kl"] < settings.max_kl


def test_maml_learns_to_adapt_and_goes_on_improving(goal_learner):
    evaluation = umrl.evaluate(goal_learner.run.folder.path, count=10, episodes=240, progress=False)
    ours, *controls = (
        SimpleNamespace(
            **{k: dict(zip(evaluation["marks"], m[k], strict=True)) for k in ("mean", "lead")}
        )
        for m in evaluation["methods"]
    )
    returns = [ours.mean[episodes][0] for episodes in (0, 20, 60, 240)]
    assert returns == sorted(returns)
    assert returns[0] < -25  # standing still gives -29.7, and it cannot know the goal
    assert returns[1] > -22
    assert returns[3] > -5
    assert all(control.lead[60][1] > 0 for control in controls)


def test_falling_does_not_pay_on_invented_tasks(tmp_path):
    learner = umrl.train(
        Cliff,
        out=tmp_path,
        preset="smoke",
        discover="random",
        sim={"horizon": 20},
        maml={"max_kl": 0.05, "noise": 1},
        meta_steps=12_000,
        progress=False,
    )
    lengths = [row["env_steps"] / row["episodes"] for row in learner.history]
    assert np.mean(lengths[:2]) < 18
    assert np.mean(lengths[-5:]) > 19


def noisy(values, seed):
    return list(values + np.random.default_rng(seed).normal(size=len(values)))


@pytest.mark.parametrize("seed", range(5))
def test_the_stop_waits_for_a_plateau_that_follows_a_gain(seed):
    def first_stop(returns):
        return next((n for n in range(len(returns)) if has_levelled(returns[:n], 20, 0.05)), None)

    assert 110 <= first_stop(noisy(np.minimum(np.arange(400), 100) * 0.3, seed)) <= 180
    assert first_stop(noisy(np.arange(300) * 0.3, seed)) is None
    assert first_stop(noisy(np.zeros(400), seed)) is None
    assert not has_levelled([0.0] * 20 + [1.0] * 100, 20, tolerance=0)


@pytest.mark.parametrize("change", [1, -1])
def test_a_gradient_step_is_taken_back_only_if_the_next_batch_does_worse(change):
    spec, episodes, rewards = episodes_of([10] * 4, 10)
    settings = MamlSettings(episodes=4, width=4, extra_steps=2)
    learner = MamlLearner(init_state(np.random.default_rng(0), spec, settings), settings)
    update = jax.jit(MamlLearner.update)
    first = update(learner, learner.start(None), episodes, rewards)
    second = update(learner, first, episodes, rewards + change)
    samples = make_samples(
        learner.initial.normalizer, episodes, rewards, settings.discount, settings.trace_decay
    )
    onward = inner_step(first.policy, samples, settings.inner_rate / 4)
    expected = onward if change > 0 else first.fallback
    np.testing.assert_allclose(ravel_pytree(second.policy)[0], ravel_pytree(expected)[0], atol=1e-6)
    assert second.on_trial == (change > 0)
