import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import episodes_of, play, reach

import umrl
from umrl.discovery.sumr import Outcomes
from umrl.envs import make_env
from umrl.envs.rollout import random_episodes
from umrl.interfaces import Discovered
from umrl.meta.context import as_context, init_encoder, product
from umrl.meta.pearl import Pearl, train_chunk
from umrl.meta.pearl_update import PRIOR, critic_rewards
from umrl.meta.trials import draw
from umrl.rl.replay import empty_replay
from umrl.settings import PearlSettings, SimSettings
from umrl.tasks.designed import PointGoal

TINY = {"width": 8, "encoder_width": 8, "trials": 2, "tasks": 4, "replay_steps": 2000}


@pytest.fixture(scope="module")
def learner(tmp_path_factory):
    out = tmp_path_factory.mktemp("pearl") / "run"
    given = {"tasks": "goal", "meta": "pearl", "meta_steps": 250_000}
    return umrl.train("point", out=out, progress=False, **given)


def test_the_posterior_matches_worked_values():
    means, variances = np.array([[1.0], [4.0], [99.0]]), np.array([[1.0], [0.5], [1.0]])
    belief = product(means, variances, np.array([True, True, False]))
    assert (belief.mean[0], np.exp(2 * belief.log_std[0])) == pytest.approx((3, 1 / 3))
    assert belief.kl_to(PRIOR) == pytest.approx((np.log(3) + 1 / 3 + 9 - 1) / 2)
    assert product(means, variances, np.zeros(3, bool)).kl_to(PRIOR) == 0
    assert np.isfinite(product(means, 0 * variances, np.ones(3, bool))).all()


@given(st.integers(0, 1000), st.floats(1e-3, 1e3), st.floats(-50, 50))
def test_a_belief_ignores_the_rewards_scale_and_zero_the_padding_and_the_order(seed, scale, zero):
    spec, episodes, rewards = episodes_of([3, 6], 6, seed=seed)
    encoder = init_encoder(np.random.default_rng(0), spec, PearlSettings())
    _, padded, more = episodes_of([3, 6], 9, seed=seed)
    other = jax.tree.map(lambda x: x[::-1], as_context(padded, scale * (more + zero)))
    belief = encoder(as_context(episodes, rewards))
    np.testing.assert_allclose(encoder(other), belief, atol=1e-3)
    assert not np.allclose(encoder(as_context(episodes, -rewards)).mean, belief.mean, atol=1e-3)


def test_contexts_come_from_recent_trials_and_never_from_padding():
    settings = PearlSettings(trials=2, recent=4, tasks=30)
    spec, episodes, _ = episodes_of([2, 5], 5)
    replay = empty_replay(spec, 18, 1)
    for trial in 2 * np.arange(5):  # the ring holds three rounds of two trials
        for turn in range(3):
            episodes.path[..., 0], episodes.path[..., 1] = trial + np.c_[[0, 1]], turn
            replay = replay.add(episodes, trial + np.c_[[0.0, 1.0]])
    anywhere = np.zeros(30 * settings.batch, int)
    drawn = jax.device_get(draw(replay, anywhere + 12, anywhere, jax.random.key(0), settings))
    trials, turns = np.moveaxis(drawn.context.obs[:, :, 0], -1, 0)
    assert set(drawn.tasks.ravel()) == set(trials.ravel()) == {6, 7, 8, 9}
    assert (trials[9:] == drawn.tasks[9:]).all()
    assert (trials[:9] != drawn.tasks[:9]).any()
    assert turns.max(1).tolist() == [0, 1, 2] * 10
    assert drawn.context.valid.all()
    assert drawn.batch.valid.all()
    assert (drawn.batch.obs[:, :4, 0, 0] == drawn.tasks).all()
    assert (drawn.batch.obs[:, 4:, 0, 0] == 4).all()


@pytest.mark.parametrize("shaping", [False, True])
def test_an_ending_never_pays_on_an_invented_task(shaping):
    settings, family = (
        PearlSettings(discount=0.9, shaping=shaping),
        Outcomes(None, None, (0, 1), False),
    )
    _, steps, _ = episodes_of([1, 1], 1, terminated=[False, True])
    steps.path[:] = [[3, 0], [2, 0]]
    rewards, _ = critic_rewards(family, np.zeros(2), steps, 2, settings)
    # In units of 2: -1 now, then -1 a step for standing there, or one less after an ending.
    np.testing.assert_allclose(rewards, [5, -4] if shaping else [-1, -19], rtol=1e-5)


def test_the_critics_and_the_divergence_each_train_the_encoder_alone():
    env = make_env("point", SimSettings(horizon=10))

    def train(updates, **given):
        settings, rng = PearlSettings(**TINY, **given, decoding=0), np.random.default_rng(0)
        trainer = Pearl(env.spec, Discovered(PointGoal(0.5)), settings)
        state, _ = trainer.advance(trainer.init(rng), env, 0, rng)
        learned, metrics = train_chunk(
            state, PointGoal(0.5), np.int64(updates), rng.integers(9), settings
        )
        moved = learned.encoder.network.weights[0] - state.learned.encoder.network.weights[0]
        return np.abs(moved).max(), metrics["latent_kl"]

    moved, free = train(500, kl_weight=0)
    assert moved > 0.01
    assert train(500, kl_weight=1)[1] < 0.6 * free


def test_the_buffer_starts_from_discoverys_experience():
    env, rng = make_env("point", SimSettings(horizon=10)), np.random.default_rng(0)
    stored = jax.device_get(random_episodes(env, 8, rng))
    for reuse in (True, False):
        found = Discovered(PointGoal(0.5), experience=stored)
        trainer = Pearl(env.spec, found, PearlSettings(**TINY, reuse=reuse))
        state, metrics = trainer.advance(trainer.init(rng), env, 0, rng)
        held = (np.asarray(state.replay.episodes.path)[:, None] == stored.path).all((2, 3))
        assert held.any(0).tolist() == [reuse] * 8
        assert metrics["episodes"] == 12


def test_it_solves_goals_in_three_episodes_and_the_report_shows_it_learning(learner):
    evaluation = umrl.evaluate(learner.run.folder.path, progress=False)
    ours, *controls = evaluation["methods"]
    at = evaluation["marks"].index(2)
    assert ours["mean"][at][0] > -10  # standing still: -38
    assert ours["mean"][-1][0] > -10
    assert all(control["lead"][at][1] > 0 for control in controls)
    means = [mean for mean, _, _ in evaluation["milestones"]["mean"]]
    assert len(means) == 5
    assert means[0] < means[-1]
    assert means[-1] == ours["mean"][at][0]
    assert "against meta-training" in umrl.write_report(learner.run.folder.path).read_text()


def test_rewards_of_another_scale_adapt_alike_in_a_loop_of_ones_own(learner):
    ends = []
    for reward in (reach, lambda *step: 1000 * reach(*step) + 50):
        agent = learner.agent()
        ends.append([play(agent, reward) for _ in range(12)])
    np.testing.assert_allclose(*ends, atol=0.02)
    assert np.linalg.norm(ends[0][-1] - [0.4, -0.3]) < 0.15


def test_a_saved_result_acts_alike_and_a_constant_reward_is_named(learner, tmp_path):
    result = learner.adapt(reach, out=tmp_path)
    assert len(result.returns) == 3
    np.testing.assert_array_equal(umrl.load_result(tmp_path).policy([0, 0]), result.policy([0, 0]))
    with pytest.warns(umrl.UmrlWarning, match="no signal"):
        assert np.isfinite(learner.adapt(lambda *step: 1.0).policy([0, 0])).all()
