"""Routes and shifted postures, which get more from a large body's skills without retraining."""

import numpy as np
import pytest
from gymnasium.spaces import Box
from probes import Dial

import umrl
from umrl.interfaces import Wish
from umrl.meta.memory import Memory
from umrl.meta.posture import find_shift, is_new, shifted
from umrl.meta.route import Route, pays_for_moves
from umrl.rl.networks import GaussianPolicy, Normalizer, make_mlp

SIZE, STEPS = 22, 100


class LargeDial(Dial):
    """With enough idle observations to count as a large body. It stays near the origin."""

    observation_space = Box(-np.inf, np.inf, (SIZE,), np.float64)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position *= 0.2
        return np.pad(self.position, (0, SIZE - 2)), {}

    def step(self, action):
        obs, *rest = super().step(action)
        return np.pad(obs, (0, SIZE - 3)), *rest


@pytest.fixture(scope="module")
def learner(tmp_path_factory):
    given = {"features": ["obs_0", "obs_1"], "discovery_steps": 30_800, "meta_steps": 30_000}
    ppo = {"width": 32, "steps_per_action": 700, "batches": 4}
    out = tmp_path_factory.mktemp("large-dial")
    return umrl.train(LargeDial, out=out, sim={"horizon": STEPS}, ppo=ppo, progress=False, **given)


def circling(obs, action, next_obs):
    """The speed around the origin. At 1 a step, it has the whole of one actuator."""
    (x, y), (dx, dy) = obs[..., :2].T, 100 * (next_obs - obs)[..., :2].T
    return (x * dy - y * dx) / np.hypot(x, y)


def test_a_route_goes_round_where_no_one_task_can(learner, tmp_path):
    result = learner.adapt(circling, episodes=8, out=tmp_path)
    assert result.policy.state.route.leads
    assert result.policy_return > 0.6 * STEPS
    places = np.pad(0.2 * np.float32([[1, 0], [0, 1], [-1, 0], [0, -1]]), [(0, 0), (0, SIZE - 2)])
    actions = umrl.load_result(tmp_path).policy(places)
    np.testing.assert_array_equal(actions, result.policy(places))
    assert (
        circling(places, None, places + np.pad(actions, [(0, 0), (0, SIZE - 3)]) / 100) > 0
    ).all()


def test_fine_tuning_keeps_to_the_route(learner):
    result = learner.adapt(circling, episodes=40)
    assert result.returns[30:].mean() > 0.5 * STEPS
    assert result.policy_return > 0.6 * STEPS


def near_the_origin(obs, action, next_obs):
    return 1.0 * (np.linalg.norm(next_obs[..., :2], axis=-1) < 0.1)


@pytest.mark.parametrize(("reward", "expected"), [(circling, True), (near_the_origin, False)])
@pytest.mark.parametrize("seed", range(3))
def test_a_reward_of_the_place_alone_needs_no_route(learner, reward, expected, seed):
    steps = np.random.default_rng(seed).normal(0, 0.01, (400, SIZE))
    path = steps.cumsum(0)
    pairs = np.stack([path[:-1], path[1:]], 1)
    memory = Memory(pairs, None, reward(path[:-1], None, path[1:]), None, None)
    assert np.ptp(memory.rewards) > 0
    assert pays_for_moves(learner.core.view.family, memory) == expected


def test_only_a_better_trial_becomes_the_best_route():
    route = Route("new", "old", "new turn", "old turn", result=5, failures=2)
    assert route.judged(4)[:6] == ("new", "old", "new turn", "old turn", 5, 3)
    assert route.judged(6)[:6] == ("new", "new", "new turn", "new turn", 6, 0)


def test_a_reward_of_the_posture_is_first_tried_by_a_shift(learner):
    result = learner.adapt(lambda obs, action, next_obs: -abs(next_obs[2] - 0.8), episodes=1)
    rehearsal = result.policy.state.rehearsal
    assert rehearsal.playing
    assert np.flatnonzero(rehearsal.shift).tolist() == [2]
    assert rehearsal.shift[2] > 0.3


def test_a_shift_keeps_to_what_the_skills_have_seen():
    # The usual posture is 0. Observation 2 is never above it, and 3 is practised.
    usual = np.float32([[-1, -1, -1, -1], [0, 0, 0, 0], [1, 1, 0, 1]])
    signals = np.array([0, 1, 2, 3, 4])
    wish = Wish(signals, np.array([0.5, 9, -0.5, 0.5, 0.5]), np.zeros(5))
    np.testing.assert_array_equal(find_shift(wish, [3], usual, usual), [0.5, 1, 0, 0])
    lower = wish._replace(slope=np.array([-1, 0, 0, 0, 0]))
    np.testing.assert_array_equal(find_shift(lower, [3], usual, 1.5 * usual), [-1.5, 1.5, 0, 0])


def test_a_shifted_policy_acts_as_the_first_did_before_the_shift():
    rng = np.random.default_rng(0)
    policy = GaussianPolicy(make_mlp(rng, 5, 8, 2), np.zeros(2))
    normalizer = Normalizer(rng.normal(size=3), rng.uniform(1, 2, 3))
    obs, cue, shift = rng.normal(size=3), rng.normal(size=2), rng.normal(size=3)
    before, after = (np.concatenate([normalizer(x), cue]) for x in (obs, obs + shift))
    moved = shifted(policy, normalizer, shift)
    np.testing.assert_allclose(moved(after).mean, policy(before).mean, atol=1e-5)
    assert is_new(2 * normalizer.std, normalizer.std, normalizer)
    assert not is_new(1.2 * normalizer.std, normalizer.std, normalizer)
    assert not is_new(0.2 * normalizer.std, normalizer.std, normalizer)
