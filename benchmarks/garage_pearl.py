"""The peer's side of the PEARL timing. It runs under garage's own Python, not umrl's.

For each line on standard input it runs some updates and prints the seconds that one took.
"""

import sys
import time
from types import SimpleNamespace

import akro
import numpy as np
from garage import EnvSpec
from garage.torch.algos import PEARL
from garage.torch.policies import TanhGaussianMLPPolicy
from garage.torch.q_functions import ContinuousMLPQFunction

OBS, ACTIONS, LATENT, TASKS, STORED, UPDATES = 18, 6, 5, 16, 2000, 5
HIDDEN = [300, 300, 300]

# Updates read only the shapes of an environment, and the buffers that are filled below.
spec = EnvSpec(akro.Box(-10, 10, (OBS,)), akro.Box(-1, 1, (ACTIONS,)), 200)
env = SimpleNamespace(
    spec=spec, observation_space=spec.observation_space, action_space=spec.action_space
)
augmented = PEARL.augment_env_spec(env, LATENT)
algorithm = PEARL(
    env=[lambda: env],
    inner_policy=TanhGaussianMLPPolicy(augmented, hidden_sizes=HIDDEN),
    qf=ContinuousMLPQFunction(augmented, hidden_sizes=HIDDEN),
    vf=ContinuousMLPQFunction(PEARL.get_env_spec(env, LATENT, "vf"), hidden_sizes=HIDDEN),
    sampler=None,
    num_train_tasks=TASKS,
    num_test_tasks=1,
    latent_dim=LATENT,
    encoder_hidden_sizes=[200, 200, 200],
    test_env_sampler=None,
    meta_batch_size=TASKS,
    num_steps_per_epoch=UPDATES,
    batch_size=256,
    embedding_batch_size=100,
    embedding_mini_batch_size=100,
)
widths = {"observations": OBS, "actions": ACTIONS, "rewards": 1, "next_observations": OBS}
for buffers in (algorithm._replay_buffers, algorithm._context_replay_buffers):
    for buffer in buffers.values():
        path = {name: np.random.uniform(-1, 1, (STORED, size)) for name, size in widths.items()}
        buffer.add_path({**path, "dones": np.zeros((STORED, 1))})

for _ in sys.stdin:
    started = time.perf_counter()
    algorithm._train_once()
    print("seconds", (time.perf_counter() - started) / UPDATES, flush=True)
