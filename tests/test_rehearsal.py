import jax
import numpy as np
import pytest
from probes import Dial

import umrl
from umrl.meta.formula import as_formula
from umrl.meta.rehearsal import Rehearsal
from umrl.meta.residual import fit_residual
from umrl.meta.reward_model import RewardModel
from umrl.meta.terms import HAVE_A_RADIUS, PEAKS, Term
from umrl.meta.world import fit_ending
from umrl.rl.dynamics import Dynamics
from umrl.rl.imagination import World, climb, lambda_returns, mean_return
from umrl.rl.networks import GaussianPolicy, Mlp, Normalizer, make_mlp


@pytest.fixture(scope="module")
def dial_learner(tmp_path_factory):
    """Its tasks are about the position. No task ever names the dial."""
    given = {"features": ["obs_0", "obs_1"], "discovery_steps": 4000, "meta_steps": 60_000}
    given |= {"sim": {"horizon": 20}, "ppo": {"width": 32, "steps_per_action": 700, "batches": 4}}
    out = tmp_path_factory.mktemp("dial")
    return umrl.train(Dial, out=out, infer={"breeding": 0}, progress=False, **given)


def set_dial(obs, action, next_obs):
    return -abs(next_obs[2] - 0.8)


def test_the_dynamics_learn_a_step(dial_learner):
    known = dial_learner.core.repertoire.filled()
    obs, next_obs = known.pairs[..., 0, :], known.pairs[..., 1, :]
    miss = dial_learner.core.dynamics(obs, known.actions) - next_obs
    assert (miss.std((0, 1)) < 0.25 * (next_obs - obs).std((0, 1))).all()


def test_rehearsal_learns_in_two_episodes_what_no_task_practised(dial_learner, tmp_path):
    """By the median of three seeds, since one policy's return hangs on rounding."""
    result = dial_learner.adapt(set_dial, episodes=5, out=tmp_path)
    results = [result, *(dial_learner.adapt(set_dial, episodes=5, seed=seed) for seed in (1, 2))]
    assert max(x.returns[1] for x in results) < -8
    assert np.median([x.policy_return for x in results]) > -2
    obs = [0.1, -0.2, 0.8]
    np.testing.assert_array_equal(umrl.load_result(tmp_path).policy(obs), result.policy(obs))
    scaled = [
        dial_learner.adapt(lambda *step: 1000 * set_dial(*step) + 50, episodes=5, seed=seed)
        for seed in range(3)
    ]
    assert (np.median([x.policy_return for x in scaled]) - 1000) / 1000 > -2


def test_a_rehearsal_that_fails_in_the_real_episode_is_not_kept(dial_learner):
    agent, env = dial_learner.agent(), Dial()
    for episode in range(6):
        if episode == 5:
            kept = agent.policy([0, 0, 0])
            assert not np.array_equal(agent.act([0, 0, 0]), kept)
        obs = env.reset(seed=episode)[0]
        for step in range(20):
            obs = env.step(agent.act(obs))[0]
            agent.observe(obs, set_dial(None, None, obs) - (episode == 5), False, step == 19)
    np.testing.assert_array_equal(agent.policy([0, 0, 0]), kept)


@pytest.mark.parametrize("shape", ["slope", *PEAKS])
@pytest.mark.parametrize("early", [False, True])
def test_compiled_code_climbs_the_formula_that_was_fitted(shape, early):
    steps, gaps = np.random.default_rng(0).normal(size=(5, 5)), np.array([[0, 1]])
    peak = np.array([0.3, -0.2, 0.4][: 2 + (shape in HAVE_A_RADIUS)])
    terms = [Term(shape, [4, 1], np.array([0.1, 0.2]), np.float64(2), peak)]
    weights = np.array([50, -1, 4, 2])[: 3 + (shape == "slope")]
    model = RewardModel(terms, weights, None, 1, True, gaps, early=early)
    formula = as_formula(model, zero=40, unit=4)
    np.testing.assert_allclose(40 + 4 * formula(steps), model.predict(steps), atol=1e-4)
    slope = jax.grad(lambda x: formula(x).sum())
    nudged = [model.predict(steps + 1e-6 * way) - model.predict(steps) for way in np.eye(5)]
    np.testing.assert_allclose(4 * slope(steps), np.transpose(nudged) / 1e-6, atol=1e-3)
    at_the_peak = np.float32([[1.5, 0.2 + 2 * peak[1], 0, 0, 0]])
    at_the_peak[0, 0] = at_the_peak[0, 1] + 0.1 + 2 * peak[0]
    assert np.isfinite(slope(at_the_peak)).all()


def test_lambda_returns_match_a_worked_case():
    returns = lambda_returns(*np.float32([[1, 2, 3], [0.5, 0, 0.5], [10, 20, 30]]))
    np.testing.assert_allclose(returns, [1 + 0.5 * (0.05 * 10 + 0.95 * 2), 2, 18], rtol=1e-6)


def test_luck_excuses_a_newer_policy_and_a_repeat_halves_a_lucky_result():
    state = Rehearsal(*[None] * 5, best="old", proven=None, tried=None, result=0, luck=10)
    assert (state.judged("new", -5).best, state.judged("new", -50).best) == ("new", "old")
    repeated = state._replace(repeating=True).judged("old", -100)
    assert (repeated.result, repeated.failures, repeated.judged("new", -40).best) == (-50, 0, "new")


def test_a_policy_that_cannot_repeat_its_lead_gives_way_to_the_one_that_could():
    state = Rehearsal(*[None] * 5, "steady", "steady", None, result=90, proof=90, luck=5)
    state = state.judged("flaky", 94)._replace(repeating=True)
    assert (state.judged("flaky", 0).best, state.judged("flaky", 0).result) == ("steady", 90)
    assert (state.judged("flaky", 92).proven, state.judged("flaky", 92).result) == ("flaky", 93)


def test_an_imagined_return_counts_each_step_by_the_chance_of_reaching_it():
    def step(obs, choices):
        return obs + choices, obs[:, 0], np.full(len(obs), 0.5)

    world = World(lambda obs: obs, step, None, 0.9, 13)
    # From 0 it visits 0, 1, 3, and from 1 it visits 1, 3, 7.
    expected = ((0 + 1 / 2 + 3 / 4) + (1 + 3 / 2 + 7 / 4)) / 2
    assert mean_return(world, lambda obs: obs + 1, np.float32([[0], [1]]), 3) == expected


def test_a_learned_ending_alone_teaches_a_policy_to_keep_its_balance():
    rng, scale = np.random.default_rng(0), Normalizer.identity(1)
    policy, critic, ending = (make_mlp(rng, 1, 16, 1, output_gain=0.01) for _ in range(3))
    going = rng.uniform(-1, 1, (400, 32, 1)).astype(np.float32)
    ending = fit_ending(ending, scale, going / 2 + np.sign(going), going)

    def step(lean, choices):
        lean = (1.1 * lean + 0.05 + 0.2 * choices.clip(-1, 1)).clip(-1.5, 1.5)
        return lean, np.ones(len(lean)), jax.nn.sigmoid(-ending(lean)[:, 0])

    world = World(scale, step, lambda critic, lean: 10 * critic(lean)[..., 0], 0.9, 13)
    policy = GaussianPolicy(policy, np.float32([-1.5]))
    policy, lean = (
        climb(world, policy, critic, going, going[0], 1e-2, jax.random.key(0))[0],
        going[0],
    )
    for _ in range(30):
        lean = step(lean, policy(lean).mean)[0]
    assert np.abs(lean).max() < 0.5


def test_a_climb_that_only_does_harm_returns_the_policy_that_it_began_with():
    rng = np.random.default_rng(0)
    still, critic = (make_mlp(rng, 1, 4, 1, output_gain=0) for _ in range(2))

    def step(obs, choices):
        return obs + choices, -(obs[:, 0] ** 2), np.ones(len(obs))

    world = World(lambda obs: obs, step, lambda critic, obs: 1e3 * obs[..., 0], 0.9, 5)
    policy, starts = GaussianPolicy(still, np.float32([-9])), np.zeros((20, 4, 1), np.float32)
    kept = climb(world, policy, critic, starts, starts[0], 0.1, jax.random.key(0))[0]
    np.testing.assert_array_equal(kept(starts[0]).mean, 0)


def test_the_dynamics_can_foresee_a_step_of_many_units():
    network = Mlp([np.zeros((2, 1))], [np.float32([40])], False)
    dynamics = Dynamics(network, Normalizer.identity(1), np.float32([0.5]))
    assert dynamics(np.ones((1, 1)), np.zeros((1, 1))) == 21


def test_the_residual_learns_a_formulas_misses_and_never_exceeds_them():
    rng = np.random.default_rng(0)
    steps = rng.uniform(-1, 1, (500, 3)).astype(np.float32) * np.float32([1, 1, 0])
    misses = 3 * steps[:, 0] * steps[:, 1]
    residual = fit_residual(steps, misses, rng)
    assert (residual(steps) - misses).std() < 0.1 * misses.std()
    assert np.abs(residual(100 * steps)).max() <= np.abs(misses).max()
