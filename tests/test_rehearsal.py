from operator import itemgetter

import jax
import numpy as np
import pytest
from probes import Dial, episodes_of

import umrl
from umrl.meta.memory import Memory
from umrl.meta.regression import design
from umrl.meta.reward_model import RewardModel
from umrl.meta.terms import HAVE_A_RADIUS, PEAKS, Term


@pytest.fixture(scope="module")
def dial_learner(tmp_path_factory):
    """Its tasks are about the position. No task ever names the dial."""
    given = {"features": ["obs_0", "obs_1"], "discovery_steps": 4000, "meta_steps": 60_000}
    sizes = {"sim": {"horizon": 20}, "ppo": {"width": 32, "steps_per_action": 700, "batches": 4}}
    return umrl.train(Dial, out=tmp_path_factory.mktemp("dial"), progress=False, **given, **sizes)


def set_dial(obs, action, next_obs):
    return -abs(next_obs[2] - 0.8)


def test_the_dynamics_learn_a_step(dial_learner):
    known = dial_learner.core.repertoire.filled()
    obs, next_obs = known.pairs[..., 0, :], known.pairs[..., 1, :]
    miss = dial_learner.core.dynamics(obs, known.actions) - next_obs
    assert (miss.std((0, 1)) < 0.25 * (next_obs - obs).std((0, 1))).all()


def test_rehearsal_learns_in_two_episodes_what_no_task_practised(dial_learner, tmp_path):
    result = dial_learner.adapt(set_dial, episodes=5, out=tmp_path)
    assert result.returns[1] < -8 < -2 < result.policy_return
    obs = [0.1, -0.2, 0.8]
    np.testing.assert_array_equal(umrl.load_result(tmp_path).policy(obs), result.policy(obs))
    scaled = dial_learner.adapt(lambda *step: 1000 * set_dial(*step) + 50, episodes=5)
    assert (scaled.policy_return - 1000) / 1000 > -2


def test_a_rehearsal_that_fails_in_the_real_episode_is_not_kept(dial_learner):
    agent, env = dial_learner.agent(), Dial()
    for episode in range(6):
        if episode == 5:
            kept = agent.policy([0, 0, 0])
        obs = env.reset(seed=episode)[0]
        for step in range(20):
            obs = env.step(agent.act(obs))[0]
            agent.observe(obs, set_dial(None, None, obs) - (episode == 5), False, step == 19)
    np.testing.assert_array_equal(agent.policy([0, 0, 0]), kept)
    assert not np.array_equal(agent.act([0, 0, 0]), kept)


@pytest.mark.parametrize(("redrawn", "luck"), [(True, 20), (False, 0)])
def test_only_what_is_drawn_for_each_episode_counts_as_luck(redrawn, luck):
    spec, episodes, _ = episodes_of([10, 10], 10)
    episodes = jax.tree.map(np.array, episodes)
    episodes.path[..., 1] = [[1], [1 + redrawn]]
    memory = Memory.blank(spec)
    for row, reward in enumerate([-1, -5]):
        memory = memory.add(jax.tree.map(itemgetter(row), episodes), np.full(10, reward))
    assert memory.luck(10) == luck


@pytest.mark.parametrize("shape", ["slope", *PEAKS])
def test_compiled_code_climbs_the_formula_that_was_fitted(shape):
    steps = np.random.default_rng(0).normal(size=(5, 5))
    peak = np.array([0.3, -0.2, 0.4][: 2 + (shape in HAVE_A_RADIUS)])
    terms = [Term(shape, [3, 1], np.array([0.1, 0.2]), np.float64(2), peak)]
    weights = np.array([50, -1, 4, 2])[: design(terms, steps).shape[1]]
    model = RewardModel(terms, weights, None, 1, True)
    slope = jax.grad(lambda x: model.traceable().predict(x).sum())
    nudged = [model.predict(steps + 1e-6 * way) - model.predict(steps) for way in np.eye(5)]
    np.testing.assert_allclose(4 * slope(steps), np.transpose(nudged) / 1e-6, atol=1e-3)
    steps[:, [3, 1]] = terms[0].origin + 2 * peak[:2]
    assert np.isfinite(slope(steps)).all()
