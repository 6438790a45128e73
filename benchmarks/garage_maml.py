"""The peer's side of the MAML timing. It runs under garage's own Python, not umrl's.

For each line on standard input it runs one iteration and prints the seconds that it took.
"""

import sys
import tempfile
import time

import akro
import numpy as np
import torch
from garage import Environment, EnvSpec, EnvStep, StepType
from garage.experiment import SetTaskSampler, SnapshotConfig
from garage.experiment.deterministic import set_seed
from garage.sampler import LocalSampler, VecWorker
from garage.torch.algos import MAMLTRPO
from garage.torch.policies import GaussianMLPPolicy
from garage.torch.value_functions import GaussianMLPValueFunction
from garage.trainer import Trainer

TASKS, EPISODES, HORIZON = 20, 20, 100


class PointGoal(Environment):
    observation_space = akro.Box(-1, 1, (2,))
    action_space = akro.Box(-1, 1, (2,))
    spec = EnvSpec(observation_space, action_space, HORIZON)
    render_modes = ()
    goal = np.zeros(2)

    def sample_tasks(self, count):
        return list(np.random.uniform(-0.5, 0.5, (count, 2)))

    def set_task(self, task):
        self.goal = task

    def reset(self):
        self.position, self.steps = np.zeros(2), 0
        return self.position, {}

    def step(self, action):
        self.position = (self.position + 0.1 * action.clip(-1, 1)).clip(-1, 1)
        self.steps += 1
        error = self.position - self.goal
        # Full-length episodes, since umrl simulates every step too.
        kind = StepType.get_step_type(self.steps, HORIZON, done=False)
        return EnvStep(self.spec, action, -np.hypot(*error), self.position, {}, kind)

    def render(self, mode):
        pass

    def visualize(self):
        pass

    def close(self):
        pass


class Timed(MAMLTRPO):
    def train(self, trainer):
        trainer.step_itr = 0
        for _ in sys.stdin:
            started = time.perf_counter()
            self._train_once(trainer, *self._obtain_samples(trainer))
            print("seconds", time.perf_counter() - started, flush=True)


set_seed(0)
env = PointGoal()
policy = GaussianMLPPolicy(env.spec, hidden_sizes=(64, 64), hidden_nonlinearity=torch.tanh)
sampler = LocalSampler(
    policy,
    env,
    max_episode_length=HORIZON,
    n_workers=1,
    worker_class=VecWorker,
    worker_args={"n_envs": EPISODES},
)
algorithm = Timed(
    env=env,
    policy=policy,
    value_function=GaussianMLPValueFunction(env.spec, hidden_sizes=(32, 32)),
    sampler=sampler,
    task_sampler=SetTaskSampler(PointGoal),
    meta_batch_size=TASKS,
    inner_lr=0.03,
    num_grad_updates=1,
)
with tempfile.TemporaryDirectory() as folder:
    trainer = Trainer(SnapshotConfig(folder, "none", 1))
    trainer.setup(algorithm, env)
    trainer.train(n_epochs=1, batch_size=EPISODES * HORIZON)
