import jax
import numpy as np
import pytest
from probes import Cliff, Dial, discover, episodes_of

import umrl
from umrl.discovery.coverage import Grid, count_cells, fit_grid, separation
from umrl.discovery.diayn import Diayn
from umrl.discovery.metra import Metra, MetraModel
from umrl.discovery.skills import Scales, SkillDiscovery, train_chunk
from umrl.envs import make_env
from umrl.envs.rollout import random_episodes
from umrl.experiments.survey import survey
from umrl.rl.networks import Mlp, Normalizer
from umrl.rl.replay import Transitions
from umrl.rl.sac import shaped_rewards
from umrl.settings import DiscriminatorSettings, MetraSettings, SimSettings, SkillSettings


def test_the_reward_and_the_task_match_worked_values():
    method = Diayn((0,), DiscriminatorSettings(skills=2))
    model = jax.tree.map(np.zeros_like, method.init_model(np.random.default_rng(0), 2))
    model.biases[-1][:] = np.log([3, 1])
    scales, obs = Scales(Normalizer.identity(2), np.ones(2)), np.zeros((2, 2))
    batch = Transitions(obs, None, obs, np.zeros(2, bool))
    loss, (rewards, _, metrics) = method.assess(model, scales, batch, np.eye(2), jax.random.key(0))
    np.testing.assert_allclose(rewards, np.log([1.5, 0.5]), rtol=1e-6)
    assert (loss, metrics["accuracy"]) == pytest.approx((-np.log([0.75, 0.25]).mean(), 0.5))
    labels, ended = method.tasks(model, scales).label(np.eye(2)[1], episodes_of([3], 3)[1])
    np.testing.assert_allclose(labels, np.log(0.25), rtol=1e-6)
    assert not ended.any()


def test_diayn_sends_its_skills_to_different_places():
    found, history = discover("point", 40, skills={"updates_per_step": 0.1, "width": 32})
    ends = np.asarray(found.experience.path[:, -1])
    assert history[0]["accuracy"] < 0.6 < 0.85 < history[-1]["accuracy"]
    assert separation(ends, np.asarray(found.experience_skills)).min() > 0.6


@pytest.mark.parametrize("method", ["random", "diayn"])
def test_tasks_depend_on_the_chosen_features_alone(method):
    found, history = discover("point", 1, discover=method, features=["y"])
    tasks = found.tasks
    still = tasks.log_probs(np.float32([0, 0]))
    np.testing.assert_array_equal(tasks.log_probs(np.float32([0.7, 0])), still)
    assert not np.allclose(tasks.log_probs(np.float32([0, 0.7])), still)
    assert history[0]["cells"] == history[0]["random_cells"] > 1
    assert tasks.sample(np.random.default_rng(0), 8).sum(0).tolist() == [2, 2, 2, 2]


def test_skills_do_not_learn_to_fall():
    found, _ = discover(Cliff, 60, sim={"horizon": 20}, skills={"updates_per_step": 0.3})
    random = random_episodes(
        make_env(Cliff, SimSettings(horizon=20)), 100, np.random.default_rng(0)
    )
    assert found.experience.terminated.mean() < random.terminated.mean()


def test_skills_that_only_turn_a_dial_are_reported_as_collapsed(tmp_path):
    with pytest.warns(umrl.UmrlWarning, match="collapsed.*obs_0 and obs_1"):
        learner = umrl.train(
            Dial,
            out=tmp_path,
            preset="smoke",
            discover="diayn",
            sim={"horizon": 20},
            skills={"updates_per_step": 0.3, "learning_rate": 3e-3},
            discriminator={"blur": 0, "learning_rate": 3e-3},
            meta_steps=1,
            progress=False,
        )
    assert learner.run.folder.discovery.history()[-1]["accuracy"] > 0.7
    page = umrl.write_report(tmp_path).read_text()
    assert "collapsed" in page
    assert "random actions" in page


def test_skills_that_differ_but_stay_on_the_spot_are_reported_as_collapsed(smoke_run):
    learner = umrl.load(smoke_run)
    found = learner.run.discovered()
    distinct = found._replace(experience_skills=found.experience.path[:, -1])
    for cells, warned in ((4, True), (53, False)):
        surveyed = survey(distinct, learner.spec, {"cells": cells, "random_cells": 76})
        assert surveyed["separation"] == {"x": 1, "y": 1}
        assert ("collapsed" in surveyed["warning"]) == warned


def test_cells_are_counted_on_the_slowest_plane():
    random = random_episodes(make_env(Dial, SimSettings(horizon=20)), 10, np.random.default_rng(0))
    assert fit_grid(random, (0, 1, 2)).plane.tolist() == [0, 1]
    assert fit_grid(random, (2,)).plane.tolist() == [2, 2]
    _, episodes, _ = episodes_of([3], 3)
    episodes.path[0] = [[0.1, 0.1], [0.9, 1.9], [-0.1, 0.1], [0.1, 2.1]]
    assert count_cells(Grid(np.array([0, 1]), np.array([1.0, 2.0]), 0), episodes) == 3


def test_separation_is_one_for_distinct_skills_and_near_zero_for_alike_ones():
    skills = np.tile(np.eye(10), (20, 1))
    ends = np.column_stack([skills.argmax(1), np.random.default_rng(0).normal(size=200), [5] * 200])
    np.testing.assert_allclose(separation(ends, skills), [1, 0, 0], atol=0.07)


def test_one_compilation_serves_any_number_of_updates():
    traces = []

    class Counted(Diayn):
        def assess(self, *arguments):
            traces.append(1)
            return super().assess(*arguments)

    env, rng = make_env("point", SimSettings()), np.random.default_rng(0)
    method = Counted((0, 1), DiscriminatorSettings(skills=2, width=8))
    trainer = SkillDiscovery(env.spec, method, SkillSettings(width=8, batch=8, replay_steps=1))
    state = trainer.init(rng)
    for index in range(3):
        state, _ = trainer.advance(state, env, index, rng)
    before = state.learned.model_optimizer[0].count
    for updates in (10, 1000):
        learned, _ = train_chunk(trainer, state, updates, np.int64(0))
        assert learned.model_optimizer[0].count == before + updates
    assert len(traces) == 1


def test_shaping_changes_a_return_only_by_the_value_of_its_start():
    standing = np.array([0.5, 2.0, -1.0, 3.0])
    shaped = shaped_rewards(
        standing[1:], (standing[:-1], standing[1:]), np.array([False, False, True]), 0.9
    )
    weights = 0.9 ** np.arange(3)
    assert weights @ shaped == pytest.approx(weights @ standing[1:] - 0.5 / 0.1, abs=1e-4)


def test_blur_makes_skills_move_what_is_slow_instead_of_turning_the_dial():
    class Centred(Dial):
        def reset(self, seed=None, options=None):
            self.position = np.zeros(2)
            return np.zeros(3), {}

    found, _ = discover(
        Centred,
        60,
        sim={"horizon": 30},
        skills={"updates_per_step": 0.3, "shaping": True, "learning_rate": 3e-3, "width": 32},
        discriminator={"blur": 4, "frozen_updates": 500},
    )
    ends = np.asarray(found.experience.path[:, -1, :2])
    assert separation(ends, np.asarray(found.experience_skills)).min() > 0.8
    assert np.linalg.norm(ends, axis=1).mean() > 0.15  # random actions: 0.04


def test_metras_reward_and_its_multiplier_match_worked_values():
    method, skills = Metra((0, 1), MetraSettings()), np.float32([[0.6, 0.8]])
    model = MetraModel(Mlp([2 * np.eye(2)], [np.zeros(2)], False), np.log(np.float32(30)))
    scales = Scales(Normalizer.identity(2), None)

    def assess(step):
        batch = Transitions(np.zeros((1, 2)), None, np.float32([step]), None)
        return jax.grad(method.assess, has_aux=True)(model, scales, batch, skills, None)

    # A change of (2, 4) has a mean square of 10, which is 9 over: descent raises the multiplier.
    gradient, assessment = assess([1, 2])
    assert (assessment.rewards[0], gradient.log_multiplier) == pytest.approx((4.4, -9))
    # Within the limit it falls slowly, and the network only lengthens the step along the skill.
    gradient, _ = assess([0.1, 0])
    assert gradient.log_multiplier == pytest.approx(1e-3)
    np.testing.assert_allclose(gradient.network.weights[0], [[-0.06, -0.08], [0, 0]], atol=1e-6)


def test_metra_sends_its_skills_far_in_every_direction():
    sizes = {"skills": {"updates_per_step": 0.3, "width": 32}, "metra": {"learning_rate": 3e-3}}
    found, _ = discover("point", 200, discover="metra", sim={"horizon": 10}, **sizes)
    ends = np.asarray(found.experience.path[:, -1])
    assert separation(ends, np.asarray(found.experience_skills)).min() > 0.7
    assert np.linalg.norm(ends, axis=1).mean() > 0.5  # random actions: 0.23
