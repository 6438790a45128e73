"""Adapting by inference: every step's reward is a label, so one episode gives hundreds.

1. Tour the surroundings until the rewards depend on something.
2. Fit a reward model, and run the task that it asks for. Refit after each episode.
3. If it asks for what training hardly practised, turn, shift the posture, try a reflex, or rehearse
   in the learned dynamics. If it asks for travel that no one task expresses, steer by a route.
4. Search: try what the model ranks high in the repertoire, and variations of the best task.
5. Fine-tune the policy on that task by trust-region steps, for ever.

Real returns decide what is kept, so a reward that the model cannot explain is still learned.
"""

from functools import partial
from operator import itemgetter
from typing import ClassVar

import equinox as eqx
import jax
import numpy as np

from umrl.interfaces import Array, Episodes, Steering, Wish
from umrl.meta.belief import Belief
from umrl.meta.gaps import likely_gaps
from umrl.meta.guess import Guess, falls_short, make_guess, place_of, standing_luck
from umrl.meta.landmarks import Landmarks
from umrl.meta.memory import Memory
from umrl.meta.reflexes import Reflexes, is_small
from umrl.meta.rehearsal import Experience, Rehearsal, rehearse
from umrl.meta.repertoire import Repertoire
from umrl.meta.reward_model import RewardModel, describe_steps, fit_rewards
from umrl.meta.route import Route
from umrl.meta.search import Record
from umrl.meta.steering import Helm, find_helm
from umrl.meta.tuning import start_tuning, tune
from umrl.rl.dynamics import Dynamics
from umrl.rl.networks import GaussianPolicy
from umrl.rl.practice import View, task_at
from umrl.settings import InferSettings
from umrl.spec import EnvSpec

STUDY_REHEARSALS = 3
PROMISE = 0.15  # how much better a remembered task must look, as a share of the range of returns
VARY = 0.6  # the share of the search that varies the best task; the rest tries remembered ones


class InferLearner(eqx.Module):
    episodes_per_update: ClassVar[int] = 1
    view: View
    policy: GaussianPolicy
    repertoire: Repertoire
    dynamics: Dynamics
    landmarks: Landmarks
    reflexes: Reflexes
    spec: EnvSpec = eqx.field(static=True)
    settings: InferSettings = eqx.field(static=True)
    legs: int = eqx.field(static=True)

    def start(self, rng: np.random.Generator) -> Belief:
        known = self.repertoire.filled()
        # Until it knows better, its best is the task on which it moves least.
        idlest = known.tasks[(known.actions**2).sum((1, 2)).argmin()]
        return Belief(
            task=idlest,
            plan=self._tour(rng, 0),
            memory=Memory.blank(self.spec),
            record=Record.blank(len(idlest)),
            episodes=np.zeros((), np.int32),
            guess=Guess.blank(self.repertoire, self.reflexes),
            seed=np.asarray(rng.integers(2**31), np.int32),
            rehearsal=Rehearsal.blank(
                self.dynamics, idlest, self.policy, len(self.reflexes.scores)
            ),
            route=Route.blank(self.spec.obs_size, len(idlest)),
            tuning=start_tuning(self.policy, self.spec, self.settings),
        )

    def act(self, state: Belief, obs: Array, noise: Array, step: Array | None) -> Array:
        if step is None:
            return state.tuning.best(self.view(*state.route.best_shown(state.task, obs))).mean
        task = task_at(state.plan, step, self.spec.horizon)
        inputs = self.view(*state.route.trial_shown(task, obs))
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
            inputs = self.view, partial(state.route.best_shown, state.task)
            tuning = tune(state.tuning, *inputs, episode, rewards, result, self.settings)
            return state._replace(tuning=tuning)

        state = state._replace(memory=state.memory.add(episode, rewards))
        if state.route.playing:
            return self._decide(state._replace(route=state.route.judged(result)), None, rng)
        if rehearsed := bool(state.rehearsal.playing):
            state = state._replace(rehearsal=state.rehearsal.judged(state.tuning.policy, result))
        elif (state.plan == state.plan[0]).all():
            state = state._replace(record=state.record.add(state.plan[0], result, self._spread))
        if not self._should_refit(state):
            return self._decide(state, None, rng)
        followed = state.guess.aims and (state.plan == state.guess.task).all()
        state, model = self._refit(state, rng)
        if followed and not rehearsed:
            count = (state.rehearsal.shortfalls + 1) * falls_short(model, episode, self.repertoire)
            state = state._replace(rehearsal=state.rehearsal._replace(shortfalls=np.int32(count)))
        return self._decide(state, model, rng)

    def study(self, state: Belief, episodes: Episodes, rewards: Array) -> Belief:
        """No real episode judges what it rehearses here, but there is nothing better to go by."""
        rng, memory = np.random.default_rng(int(state.seed)), state.memory
        for row in range(len(rewards)):
            memory = memory.add(jax.tree.map(itemgetter(row), episodes), rewards[row])
        state, model = self._refit(state._replace(memory=memory), rng)
        state = self._decide(state, None, rng)
        if not self._may_rehearse(state):
            return state
        state = state._replace(rehearsal=state.rehearsal._replace(task=state.task))
        for _ in range(STUDY_REHEARSALS):
            state = self._rehearse(state, model, rng)
        return state._replace(tuning=state.tuning._replace(best=state.rehearsal.policy))

    def memory(self) -> Episodes:
        return self.repertoire.filled().as_episodes()

    def relabelled(self, rewards: Array, rng: np.random.Generator) -> Belief:
        known = self.repertoire.filled()
        steps = describe_steps(known.pairs, known.actions)
        place = place_of(self.view.family)
        model = fit_rewards(steps, rewards.ravel(), place, rng, constant=known.constant())
        guess = make_guess(
            model, self.view.family, self.repertoire, self.reflexes, self.spec.horizon, False
        )
        remembered = known.tasks[known.returns(rewards).argmax()]
        task = guess.task if guess.trusted else remembered
        return self.start(rng)._replace(task=task, guess=guess)

    def _seen(self, state: Belief) -> Experience:
        return Experience(state.memory.filled(), self.repertoire.filled(), self.landmarks.filled())

    def _refit(self, state: Belief, rng: np.random.Generator) -> tuple[Belief, RewardModel]:
        seen, family = state.memory.filled(), self.view.family
        steps = describe_steps(seen.pairs, seen.actions)
        constant = self.repertoire.constant()
        model = fit_rewards(steps, seen.rewards, place_of(family), rng, seen.ended, constant)
        guess = make_guess(
            model, family, self.repertoire, self.reflexes, self.spec.horizon, seen.ended.any()
        )
        return state._replace(guess=guess), model

    def _should_refit(self, state: Belief) -> bool:
        """Fitting is the slow part, and gains little once the model has been put to the test."""
        guess = state.guess
        row = state.record.find(guess.task, self._spread) if guess.aims else None
        confirmed = guess.complete and row is not None and state.record.tries[row] > 2
        early = state.episodes < max(1, self.settings.model_episodes) and not confirmed
        return bool(early or state.episodes % 6 == 5 or self._may_rehearse(state))

    def _may_rehearse(self, state: Belief) -> bool:
        guess, rehearsal = state.guess, state.rehearsal
        # Only a small body's dynamics are learned well enough to outdo a practised skill.
        small = is_small(self.spec)
        needed = guess.unpractised or (small and guess.complete and rehearsal.shortfalls >= 2)
        return bool(needed and rehearsal.failures < self.settings.patience)

    def _decide(self, state: Belief, model: RewardModel | None, rng: np.random.Generator) -> Belief:
        """Choose the best behaviour, and that of the next episode."""
        guess, record, rehearsal = state.guess, state.record, state.rehearsal
        known = self.repertoire.filled().tasks
        best = known[guess.returns[: len(known)].argmax()]
        if not guess.informed and not state.episodes:
            return self._look_around(state._replace(task=best), rng)
        if record.tries.any():
            best = record.tasks[record.best()]
        following = bool(guess.complete and state.episodes < self.settings.model_episodes)
        unbeaten = record.find(guess.task, self._spread) in (None, record.best())
        if following and guess.trusted and unbeaten:
            best = guess.task
        state = state._replace(task=best, episodes=state.episodes + np.int32(1))

        searched, to_beat, policy = best, record.bounds(0)[record.best()], self.policy
        # The best of several tasks, on one try, is mostly the one that had the best start.
        luck = rehearsal.luck * (3 if record.tries[record.best()] == 1 else 1)
        if leads := rehearsal.result > to_beat - luck:
            to_beat, best, policy = rehearsal.result, rehearsal.task, rehearsal.best
        route = state.route._replace(leads=state.route.result > to_beat, playing=np.False_)
        if (helm := find_helm(self.view, self.spec)) and route.leads:
            leads, to_beat, best, policy = False, route.result, helm.stay, self.policy
        failures = route.failures if route.leads else rehearsal.failures if leads else -1
        if failures >= self.settings.patience:  # no search would do better
            state = state._replace(episodes=np.int32(self.settings.search_episodes))
        tuning = state.tuning._replace(policy=self.policy, best=policy)
        state = state.trying(best)._replace(task=best, tuning=tuning, route=route)
        if state.episodes >= self.settings.search_episodes:
            return state._replace(tuning=tuning.begin(to_beat), route=route.keeping_to_best())
        if (safe := self._safe_task(state, to_beat)) is not None:
            return state.trying(safe)
        # What has held off a rehearsal on the strength of one episode must show that again.
        if leads and not rehearsal.repeated and rehearsal.failures:
            rehearsal = rehearsal._replace(playing=np.True_, repeating=np.True_)
            return state._replace(rehearsal=rehearsal, tuning=tuning._replace(policy=policy))
        if helm and (steered := self._steer(state, helm, model.wish if model else None, rng)):
            return steered
        if model and self._ready_to_rehearse(state):
            return self._try_policy(state, model, to_beat, rng)
        trial = self._next_trial(state._replace(task=searched), following, rng)
        return state.trying(trial)

    def _steer(
        self, state: Belief, helm: Helm, wish: Wish | None, rng: np.random.Generator
    ) -> Belief | None:
        patient = state.route.failures < self.settings.patience
        usual = self.repertoire.filled().pairs
        if patient and (trial := helm.try_turn(state, wish, usual)):
            return trial
        if patient and (trial := helm.try_route(state, wish, self.landmarks.filled().starts, rng)):
            return trial
        if wish and self._may_rehearse(state):
            return helm.try_posture(state, wish, self.policy, usual)
        return None

    def _try_policy(
        self, state: Belief, model: RewardModel, to_beat: float, rng: np.random.Generator
    ) -> Belief:
        """A reflex that the model ranks above all else, or a rehearsed policy."""
        guess, record, rehearsal = state.guess, state.record, state.rehearsal
        if np.isinf(rehearsal.result):
            state = state._replace(rehearsal=rehearsal._replace(task=record.tasks[record.best()]))
        forecasts = np.where(rehearsal.tried, -np.inf, guess.reflexes)
        remembered = guess.returns[: len(self.repertoire.filled().tasks)].max()
        # Where luck is large, a reflex's one episode says little of its next.
        luck = max(rehearsal.luck, standing_luck(model, self.landmarks.filled().starts, self.spec))
        bar = max(to_beat, remembered) + luck
        let_down = rehearsal.failures or (rehearsal.tried[:-1].any() and rehearsal.result < to_beat)
        if forecasts.max(initial=-np.inf) > bar and not let_down:
            return self._try_reflex(state, int(forecasts.argmax()))
        return self._rehearse(state, model, rng)

    def _ready_to_rehearse(self, state: Belief) -> bool:
        """It starts from the better of the model's task and a promising remembered one."""
        first = np.isinf(state.rehearsal.result)
        due = 1 + (first and self._remembered(state)[1])
        return self._may_rehearse(state) and bool(state.record.tries.sum() >= due)

    def _next_trial(self, state: Belief, following: bool, rng: np.random.Generator) -> Array:
        guess, record = state.guess, state.record
        remembered, promising = self._remembered(state)
        # The model's task takes no account of endings, and remembered returns do.
        doubtful = self._may_rehearse(state) or state.memory.ended.any()
        if promising and record.tries.any() and doubtful:
            return remembered
        row = record.find(guess.task, self._spread)
        # A model that is not being followed gets every other episode at most.
        tries_due = 2 if following else state.episodes % 2
        if guess.aims and (0 if row is None else record.tries[row]) < tries_due:
            return guess.task
        spot = None if following or state.episodes % 4 != 2 else self._best_spot(state)
        if spot is not None:
            return spot
        if promising:
            return remembered
        if following:
            return state.task
        if (unsettled := record.unsettled()) is not None:
            return record.tasks[unsettled]
        if isinstance(family := self.view.family, Steering) and rng.random() < VARY:
            return family.vary(state.task, rng)
        return remembered

    def _remembered(self, state: Belief) -> tuple[Array, bool]:
        """The untried task that the model ranks highest, and whether it looks clearly best."""
        known, record, spread = self.repertoire.filled().tasks, state.record, self._spread
        forecast = state.guess.returns[: len(known)]
        ranking = np.argsort(-forecast, kind="stable")
        untried = next((i for i in ranking if record.find(known[i], spread) is None), ranking[0])
        lead = forecast[untried] - record.bounds(0).max()
        return known[untried], bool(lead > PROMISE * (forecast.max() - np.median(forecast)))

    def _safe_task(self, state: Belief, to_beat: float) -> Array | None:
        """A good but ordinary task, if endings have left all trials short of an average one.

        The tasks that rank highest are those that were lucky not to end in their one episode.
        """
        known, record = self.repertoire.filled().tasks, state.record
        forecast = state.guess.returns[: len(known)]
        if record.tries.sum() < 2 or not state.memory.ended.any():
            return None
        if np.median(forecast) - to_beat <= PROMISE * np.ptp(forecast):
            return None
        ordinary = known[np.argsort(-forecast, kind="stable")[len(known) // 4 :]]
        return next((x for x in ordinary if record.find(x, self._spread) is None), None)

    def _best_spot(self, state: Belief) -> Array | None:
        """The task of staying where the best step was, if that has not been tried."""
        if not isinstance(family := self.view.family, Steering):
            return None
        seen, place = state.memory.filled(), np.array(family.place())
        spot = seen.pairs[seen.rewards.argmax(), 1, place]
        task = family.aim(Wish(place, spot, np.zeros(len(place))))
        return task if state.record.find(task, self._spread) is None else None

    def _look_around(self, state: Belief, rng: np.random.Generator) -> Belief:
        """While nothing pays, the whole reward may be in an ending, which the skills avoid."""
        untried = np.isfinite(self.reflexes.scores) & ~state.rehearsal.tried
        if untried[-1:].any() and state.memory.rewards.max() <= 0 and not state.memory.ended.any():
            return self._try_reflex(state, len(untried) - 1)
        return state._replace(
            plan=self._tour(rng, self.legs // 2), tuning=state.tuning._replace(policy=self.policy)
        )

    def _try_reflex(self, state: Belief, index: int) -> Belief:
        tried = state.rehearsal.tried | (np.arange(len(self.reflexes.scores)) == index)
        return state._replace(
            rehearsal=state.rehearsal._replace(tried=tried, playing=np.True_),
            tuning=state.tuning._replace(policy=self.reflexes.policy(index, self.policy)),
        )

    def _rehearse(self, state: Belief, model: RewardModel, rng: np.random.Generator) -> Belief:
        rehearsal = rehearse(state.rehearsal, self.view, model, self._seen(state), self.spec, rng)
        return state.playing(rehearsal)

    def _tour(self, rng: np.random.Generator, free: int) -> Array:
        """After `free` legs it heads for any target, since a sparse reward may pay only there."""
        if not isinstance(family := self.view.family, Steering):
            return family.sample(rng, self.legs)
        plan = family.tour(rng, self.legs, self.spec.horizon / self.legs)
        known = self.repertoire.filled()
        movers, targets = likely_gaps(describe_steps(known.pairs[:, 0], known.actions[:, 0])).T
        if len(movers):
            plan[free:] = family.aim(Wish(movers, 0 * movers, 0 * movers, targets))
        return plan

    @property
    def _spread(self) -> Array:
        return self.repertoire.filled().tasks.std(0) + 1e-12
