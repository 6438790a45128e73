"""Adapting by inference: every step's reward is a label, so one episode gives hundreds.

1. Tour the surroundings until the rewards depend on something.
2. Fit a reward model, and run the task that it asks for. Refit after each episode.
3. Search: try what the model ranks high in the repertoire, and variations of the best task.
4. Fine-tune the policy on that task by trust-region steps, for ever.

Real returns decide what is kept, so a reward that the model cannot explain is still learned.
"""

from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import numpy as np

from umrl.interfaces import Array, EnvSpec, Episodes, Steering, Wish
from umrl.meta.repertoire import Repertoire
from umrl.meta.reward_model import describe_steps, fit_rewards
from umrl.meta.search import Record
from umrl.meta.tuning import Tuning, start_tuning, tune
from umrl.rl.networks import GaussianPolicy
from umrl.rl.practice import View, task_at
from umrl.settings import InferSettings

MEMORY_STEPS = 4000
STEPS_AN_EPISODE = 400
PROMISE = 0.15  # how much better a remembered task must look, as a share of the range of returns
VARY = 0.6  # the share of the search that varies the best task; the rest tries remembered ones


class Guess(NamedTuple):
    """What the last reward model says."""

    informed: Array  # the rewards are more than a constant and an action cost
    explained: Array
    complete: Array
    aims: Array  # whether `task` holds the task that it asks for
    task: Array
    returns: Array  # of the repertoire's tasks

    @staticmethod
    def blank(repertoire: Repertoire) -> "Guess":
        no, task = np.zeros((), bool), np.zeros_like(repertoire.tasks[0])
        return Guess(no, np.zeros((), np.float32), no, no, task, np.zeros_like(repertoire.lengths))


class Belief(NamedTuple):
    task: Array  # of its best behaviour
    plan: Array  # [legs, task size]: for the next episode
    steps: Array  # [MEMORY_STEPS, 2 O + 2]: signals, effort and reward; newest last
    stored: Array
    record: Record
    episodes: Array  # since the rewards first depended on something
    guess: Guess
    seed: Array
    tuning: Tuning


class InferLearner(eqx.Module):
    episodes_per_update: ClassVar[int] = 1
    view: View
    policy: GaussianPolicy
    repertoire: Repertoire
    spec: EnvSpec = eqx.field(static=True)
    settings: InferSettings = eqx.field(static=True)
    legs: int = eqx.field(static=True)

    def start(self, rng: np.random.Generator) -> Belief:
        known = self.repertoire.filled()
        # Until it knows better, its best is the task on which it moves least.
        idlest = known.tasks[(known.actions**2).sum((1, 2)).argmin()]
        return Belief(
            task=idlest,
            plan=self._tour(rng),
            steps=np.zeros((MEMORY_STEPS, 2 * self.spec.obs_size + 2), np.float32),
            stored=np.zeros((), np.int32),
            record=Record.blank(len(idlest)),
            episodes=np.zeros((), np.int32),
            guess=Guess.blank(self.repertoire),
            seed=np.asarray(rng.integers(2**31), np.int32),
            tuning=start_tuning(self.policy, self.spec, self.settings),
        )

    def act(self, state: Belief, obs: Array, noise: Array, step: Array | None) -> Array:
        if step is None:
            return state.tuning.best(self.view(state.task, obs)).mean
        inputs = self.view(task_at(state.plan, step, self.spec.horizon), obs)
        # It explores by its choice of tasks. Only fine-tuning needs noise in the actions.
        return state.tuning.policy(inputs).sample(noise * state.tuning.noisy)

    def explained(self, state: Belief) -> float | None:
        return float(state.guess.explained) if state.guess.informed else None

    def update(self, state: Belief, episodes: Episodes, rewards: Array) -> Belief:
        episode, rewards = jax.tree.map(lambda x: np.asarray(x)[0], (episodes, rewards))
        if not (length := int(episode.lengths)):
            return state
        rng = np.random.default_rng(int(state.seed))
        state = state._replace(seed=np.asarray(rng.integers(2**31), np.int32))
        # An episode that was only cut short is scored as if it had gone on alike.
        result = rewards[:length].mean() * (length if episode.terminated else self.spec.horizon)
        if state.episodes >= self.settings.search_episodes:
            inputs = self.view, state.task
            tuning = tune(state.tuning, *inputs, episode, rewards, result, self.settings)
            return state._replace(tuning=tuning)

        state = _remember(state, describe_steps(episode)[:length], rewards[:length])
        if (state.plan == state.plan[0]).all():
            state = state._replace(record=state.record.add(state.plan[0], result, self._spread))
        if self._should_refit(state):
            steps = state.steps[-state.stored :]
            state = state._replace(guess=self._guess(steps[:, :-1], steps[:, -1], rng))
        return self._decide(state, rng)

    def memory(self) -> Episodes:
        return self.repertoire.filled().as_episodes()

    def relabelled(self, rewards: Array, rng: np.random.Generator) -> Belief:
        known = self.repertoire.filled()
        steps = describe_steps(self.memory()).reshape(rewards.size, -1)
        guess = self._guess(steps, rewards.ravel(), rng)
        remembered = known.tasks[known.returns(rewards).argmax()]
        task = guess.task if guess.aims and guess.complete else remembered
        return self.start(rng)._replace(task=task, guess=guess)

    def _should_refit(self, state: Belief) -> bool:
        """Fitting is the slow part, and gains little once the model has been put to the test."""
        guess = state.guess
        row = state.record.find(guess.task, self._spread) if guess.aims else None
        confirmed = guess.complete and row is not None and state.record.tries[row] > 2
        early = state.episodes < self.settings.model_episodes and not confirmed
        return bool(early or state.episodes % 6 == 5)

    def _guess(self, steps: Array, rewards: Array, rng: np.random.Generator) -> Guess:
        family = self.view.family
        model = fit_rewards(
            steps, rewards, family.place() if isinstance(family, Steering) else [], rng
        )
        steps = describe_steps(self.memory())
        returns = self.repertoire.filled().returns(
            model.predict(steps.reshape(-1, steps.shape[-1]))
        )
        guess = Guess.blank(self.repertoire)._replace(
            informed=np.asarray(model.wish is not None or not model.complete),
            explained=np.asarray(model.explained, np.float32),
            complete=np.asarray(model.complete),
        )
        guess.returns[: len(returns)] = returns.clip(-1e37, 1e37)
        if model.wish and isinstance(family, Steering):
            return guess._replace(task=family.aim(model.wish), aims=np.asarray(True))
        return guess

    def _decide(self, state: Belief, rng: np.random.Generator) -> Belief:
        """Choose the best task, and the plan for the next episode."""
        guess, record = state.guess, state.record
        known = self.repertoire.filled().tasks
        best = known[guess.returns[: len(known)].argmax()]
        if not guess.informed and not state.episodes:
            return state._replace(task=best, plan=self._tour(rng))
        if record.tries.any():
            best = record.tasks[record.best()]
        following = bool(guess.complete and state.episodes < self.settings.model_episodes)
        unbeaten = record.find(guess.task, self._spread) in (None, record.best())
        if following and guess.aims and unbeaten:
            best = guess.task
        state = state._replace(task=best, episodes=state.episodes + np.int32(1))
        if state.episodes < self.settings.search_episodes:
            trial = self._next_trial(state, following, rng)
            return state._replace(plan=np.tile(trial, (self.legs, 1)))
        tuning = state.tuning.begin(record.bounds(0)[record.best()])
        return state._replace(plan=np.tile(best, (self.legs, 1)), tuning=tuning)

    def _next_trial(self, state: Belief, following: bool, rng: np.random.Generator) -> Array:
        guess, record, spread = state.guess, state.record, self._spread
        row = record.find(guess.task, spread)
        # A model that is not being followed gets every other episode at most.
        tries_due = 2 if following else state.episodes % 2
        if guess.aims and (0 if row is None else record.tries[row]) < tries_due:
            return guess.task
        spot = None if following or state.episodes % 4 != 2 else self._best_spot(state)
        if spot is not None:
            return spot

        known = self.repertoire.filled().tasks
        forecast = guess.returns[: len(known)]
        ranking = np.argsort(-forecast, kind="stable")
        untried = next((i for i in ranking if record.find(known[i], spread) is None), ranking[0])
        lead = forecast[untried] - record.bounds(0).max()
        if lead > PROMISE * (forecast.max() - np.median(forecast)):
            return known[untried]
        if following:
            return state.task
        if (unsettled := record.unsettled()) is not None:
            return record.tasks[unsettled]
        if isinstance(family := self.view.family, Steering) and rng.random() < VARY:
            return family.vary(state.task, rng)
        return known[untried]

    def _best_spot(self, state: Belief) -> Array | None:
        """The task of staying where the best step was, if that has not been tried."""
        if not isinstance(family := self.view.family, Steering):
            return None
        steps, place = state.steps[-state.stored :], np.array(family.place())
        task = family.aim(Wish(place, steps[steps[:, -1].argmax(), place], np.zeros(len(place))))
        return task if state.record.find(task, self._spread) is None else None

    def _tour(self, rng: np.random.Generator) -> Array:
        if isinstance(family := self.view.family, Steering):
            return family.tour(rng, self.legs, self.spec.horizon / self.legs)
        return family.sample(rng, self.legs)

    @property
    def _spread(self) -> Array:
        return self.repertoire.filled().tasks.std(0) + 1e-12


def _remember(state: Belief, steps: Array, rewards: Array) -> Belief:
    rows = np.column_stack([steps, rewards])[:: -(-len(steps) // STEPS_AN_EPISODE)]
    return state._replace(
        steps=np.concatenate([state.steps[len(rows) :], rows], dtype=np.float32),
        stored=np.asarray(min(MEMORY_STEPS, state.stored + len(rows)), np.int32),
    )
