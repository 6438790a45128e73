"""The peer's side of the SAC timing. It runs under sbx's own Python, not umrl's.

For each line on standard input it runs a chunk of updates and prints the seconds that one took.
"""

import sys
import time

import gymnasium
import jax
from sbx import SAC

UPDATES = 250

env = gymnasium.make(
    "Ant-v5",
    exclude_current_positions_from_observation=False,
    include_cfrc_ext_in_observation=False,
)
model = SAC("MlpPolicy", env, learning_starts=1000, seed=0)  # 2x256 and batch 256 are its defaults
model.learn(1000)

for _ in sys.stdin:
    started = time.perf_counter()
    model.train(gradient_steps=UPDATES, batch_size=256)  # one compiled chunk: its fastest way
    jax.block_until_ready(model.policy.actor_state.params)
    print("seconds", (time.perf_counter() - started) / UPDATES, flush=True)
