import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from umrl.meta.gaps import likely_gaps
from umrl.meta.reward_model import describe_steps, fit_rewards
from umrl.meta.search import Record


def wander(seed=0, count=400):
    """Steps of two slow observations and six fast ones, their changes, and an effort."""
    rng = np.random.default_rng(seed)
    turns = rng.normal(0, 0.25, count + 1).cumsum()
    slow = 0.1 * np.stack([np.cos(turns), np.sin(turns)], 1) * rng.uniform(0.5, 1.5, (count + 1, 1))
    path = np.column_stack([2 * np.sin(slow.cumsum(0) / 2), rng.normal(size=(count + 1, 6))])
    return np.column_stack([path[1:], np.diff(path, axis=0), rng.uniform(0, 4, count)])


def fit(steps, rewards, place=()):
    place = list(place)
    model = fit_rewards(steps, rewards, place, np.random.default_rng(0))
    order = np.argsort(model.wish.signals) if model.wish else None
    return model, model.wish and type(model.wish)(
        *(np.resize(x, len(order))[order] for x in model.wish)
    )


SHAPES = {
    "distance": lambda offset: -np.linalg.norm(offset, axis=1),
    "L1 distance": lambda offset: -np.abs(offset).sum(1),
    "squared distance": lambda offset: -(offset**2).sum(1),
    "exponential": lambda offset: np.exp(-np.linalg.norm(offset, axis=1)),
    "within 1": lambda offset: 1.0 * (np.linalg.norm(offset, axis=1) < 1),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_goal_is_found_among_other_signals_and_an_action_cost(shape):
    steps = wander()
    goal = steps[150, :2] + [0.2, -0.1]
    model, wish = fit(steps, SHAPES[shape](steps[:, :2] - goal) - 0.02 * steps[:, -1])
    assert wish.signals.tolist() == [0, 1]
    np.testing.assert_allclose(wish.target, goal, atol=0.3 if shape == "within 1" else 0.1)
    assert not wish.slope.any()
    assert model.explained > 0.9


@pytest.mark.parametrize("seed", range(10))
def test_a_cost_that_no_shape_matches_is_still_mostly_explained(seed):
    """Peaks drift far away here, where rounding can make a flat column seem to fit."""
    env, rng, rows = gymnasium.make("Pendulum-v1"), np.random.default_rng(seed), []
    for gains in rng.normal(0, 2, (3, 1, 3)):
        obs, _ = env.reset(seed=int(rng.integers(1000)))
        for _ in range(200):
            action = (gains @ obs).clip(-2, 2)
            next_obs, reward, *_ = env.step(action)
            rows.append(([obs, next_obs], action, reward))
            obs = next_obs
    pairs, actions, rewards = map(np.array, zip(*rows, strict=True))
    assert fit(describe_steps(pairs, actions), rewards, [0, 1])[0].explained > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_goal_for_a_tip_is_not_put_down_to_the_joints_that_move_it(seed):
    rng, goal = np.random.default_rng(seed), [0.25, 0.3, 0.45]
    joints = [0, 0.6, -1] + 0.4 * np.sin(rng.normal(0.03, 0.05, (201, 3)).cumsum(0))
    limbs = joints[:, 1:].cumsum(1)
    out, up = 0.3 * np.cos(limbs).sum(1), 0.1 + 0.3 * np.sin(limbs).sum(1)
    path = np.column_stack([joints, out * np.cos(joints[:, 0]), out * np.sin(joints[:, 0]), up])
    steps = np.column_stack([path[1:], np.diff(path, axis=0), np.zeros(200)])
    _, wish = fit(steps, SHAPES["distance"](steps[:, 3:6] - goal))
    assert wish.signals.tolist() == [3, 4, 5]
    np.testing.assert_allclose(wish.target, goal, atol=0.01)


def test_one_observation_is_enough():
    steps = wander()[:, [0, 8, -1]]
    model, _ = fit(steps, np.sin(3 * steps[:, 0]))
    assert model.explained > 0.5


@given(st.integers(0, 1000), st.floats(0, 6.28))
def test_a_distance_places_a_goal_that_was_never_approached(seed, angle):
    steps = wander(seed)
    radius = 2 + np.linalg.norm(steps[:, :2], axis=1).max()
    goal = radius * np.array([np.cos(angle), np.sin(angle)])
    _, wish = fit(steps, -np.linalg.norm(steps[:, :2] - goal, axis=1))
    np.testing.assert_allclose(wish.target, goal, atol=0.05)


def test_a_single_paying_step_is_put_down_to_the_place():
    steps = wander()
    _, wish = fit(steps, 1.0 * (np.arange(400) == 150), place=[0, 1])
    assert wish.signals.tolist() == [0, 1]
    np.testing.assert_allclose(wish.target, steps[150, :2], atol=0.1)


def test_a_direction_is_a_slope_and_a_speed_is_a_peak():
    steps = wander()
    model, wish = fit(steps, 1000 * (steps[:, 8:10] @ [3, -4] - 0.05 * steps[:, -1]) + 50)
    assert wish.signals.tolist() == [8, 9]
    np.testing.assert_allclose(wish.slope, [3000, -4000], rtol=1e-6)
    np.testing.assert_allclose(model.weights[1], -50, rtol=1e-6)
    _, wish = fit(steps, -np.abs(steps[:, 8] - 0.05))
    assert (wish.signals.tolist(), wish.slope.tolist()) == ([8], [0])
    assert wish.target[0] == pytest.approx(0.05, abs=1e-3)


def test_an_unvisited_ridge_is_a_slope_and_a_visited_one_a_target():
    steps = wander()
    y = np.median(steps[:, 1])
    _, wish = fit(steps, -np.abs(steps[:, 0] - 100) - np.abs(steps[:, 1] - y))
    np.testing.assert_allclose(wish.slope, [1, 0], atol=0.01)
    assert wish.target[1] == pytest.approx(y, abs=0.01)


def test_two_terms_are_told_apart():
    steps = wander()
    _, wish = fit(steps, 10 * steps[:, 8] - np.abs(steps[:, 4] - 0.5))
    assert wish.signals.tolist() == [4, 8]
    np.testing.assert_allclose([wish.target[0], wish.slope[1]], [0.5, 10], rtol=0.02)


def test_noise_is_not_taken_for_misfit_nor_for_a_signal():
    steps, noise = wander(), np.random.default_rng(1).normal(size=400)
    goal = steps[150, :2]
    rewards = -np.linalg.norm(steps[:, :2] - goal, axis=1)
    model, wish = fit(steps, rewards + rewards.std() * noise)
    assert model.explained > 0.8
    np.testing.assert_allclose(wish.target, goal, atol=0.5)
    model, wish = fit(steps, noise)
    assert (wish, model.explained < 0.05) == (None, True)


def test_a_reward_of_another_form_is_admitted_to_fit_poorly():
    steps = wander()
    assert fit(steps, np.sin(7 * steps[:, 0]) * np.sin(7 * steps[:, 1]))[0].explained < 0.5


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_steps_give_finite_forecasts(count):
    steps = wander()
    model, _ = fit(steps[:count], -np.abs(steps[:count, 0]))
    assert np.isfinite(model.predict(steps)).all()


def test_one_lucky_try_is_tried_again_before_it_displaces_a_proven_task():
    record, spread = Record.blank(1), np.ones(1)
    for result in (8, 12, 10, 10):
        record = record.add([0.0], result, spread)
    assert record.scatter[0] == pytest.approx(np.std([8, 12, 10, 10], ddof=1))
    record = record.add([1.0], 11, spread)
    assert record.tasks[[record.best(), record.unsettled()], 0].tolist() == [0, 1]
    record = record.add([1.01], 13, spread)
    assert (record.tasks[record.best(), 0], record.unsettled()) == (np.float32(1.01), None)


def test_a_target_that_each_episode_draws_is_found_as_a_gap():
    steps, targets = wander(), np.repeat([[1.0, -0.5], [-0.8, 0.3]], 200, axis=0)
    steps[:, 4:6], steps[:, 12:14] = targets, 0
    model, wish = fit(steps, -np.linalg.norm(steps[:, :2] - targets, axis=1))
    assert (wish.signals.tolist(), wish.anchors.tolist()) == ([0, 1], [4, 5])
    np.testing.assert_allclose(wish.target, 0, atol=0.01)
    elsewhere = steps[:1].copy()
    elsewhere[0, [0, 1, 4, 5]] = 5, 5, 8, 9
    assert model.predict(elsewhere) == pytest.approx(-5, abs=0.05)


def test_a_bonus_at_the_ending_is_kept_apart_from_the_terms():
    steps, ended = wander(), np.arange(400) % 200 == 199
    model = fit_rewards(
        steps, 100 * ended - 0.1 * steps[:, -1], [], np.random.default_rng(0), ended
    )
    assert (model.terms, model.bonus) == ([], pytest.approx(100))


@pytest.mark.parametrize(("shift", "expected"), [(0, [[0, 4], [1, 5]]), (20, [])])
def test_without_rewards_only_what_is_drawn_among_the_places_is_a_target(shift, expected):
    steps = wander()
    steps[:, 2:8] *= 30
    steps[:, 4:6], steps[:, 12:14] = np.random.default_rng(0).permutation(steps[:, :2]) + shift, 0
    assert likely_gaps(steps).tolist() == expected


def test_a_model_is_coarse_when_rewards_tell_only_whole_episodes_apart():
    steps = wander()
    rewards = -np.linalg.norm(steps[:, :2] - [1, 0.5], axis=1)
    dealt = np.random.default_rng(0).permuted(rewards.reshape(20, 20), axis=1).ravel()
    true, shuffled = fit(steps, rewards)[0], fit(steps, dealt)[0]
    assert (true.coarse, shuffled.coarse) == (False, True)
    assert shuffled.explained > 0.5


def test_a_worse_neighbour_does_not_take_over_a_good_task():
    record, spread = Record.blank(1), np.ones(1)
    for task, result in [(0.0, -1), (0.01, -0.5), (0.03, -6)]:
        record = record.add(np.array([task]), result, spread)
    assert record.tries.sum() == record.tries.max() == 3
    assert record.tasks[record.best()] == pytest.approx(0.01)
