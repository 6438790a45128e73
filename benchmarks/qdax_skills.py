"""The peer's side of the DIAYN and DADS timings. It runs under qdax's own Python, not umrl's.

For each line on standard input it runs a chunk of updates and prints the seconds that one took.
"""

import sys
import time

import jax
import numpy as np
from qdax.baselines.dads import DADS, DadsConfig
from qdax.baselines.diayn import DIAYN, DiaynConfig
from qdax.core.neuroevolution.buffers.buffer import QDTransition, ReplayBuffer

OBS, ACTIONS, SKILLS, STORED, UPDATES = 29, 8, 5, 50_000, 300

sizes = {"batch_size": 256, "episode_length": 200, "num_skills": SKILLS}  # 2x256 is its default
if sys.argv[1] == "diayn":
    method = DIAYN(DiaynConfig(**sizes), ACTIONS)
else:
    method = DADS(DadsConfig(**sizes, omit_input_dynamics_dim=0), ACTIONS, OBS)
state = method.init(jax.random.key(0), ACTIONS, OBS, OBS)

rng = np.random.default_rng(0)
before, after = rng.standard_normal((2, STORED, OBS), np.float32)
skills = np.eye(SKILLS, dtype=np.float32)[rng.integers(SKILLS, size=STORED)]
zeros = np.zeros(STORED, np.float32)
steps = QDTransition(
    obs=np.hstack([before, skills]),
    next_obs=np.hstack([after, skills]),
    rewards=zeros,
    dones=zeros,
    truncations=zeros,
    actions=rng.uniform(-1, 1, (STORED, ACTIONS)).astype(np.float32),
    state_desc=before,
    next_state_desc=after,
)
buffer = ReplayBuffer.init(STORED, QDTransition.init_dummy(OBS + SKILLS, ACTIONS, OBS)).insert(
    steps
)


@jax.jit
def chunk(state, buffer):
    return jax.lax.fori_loop(0, UPDATES, lambda _, state: method.update(state, buffer)[0], state)


for _ in sys.stdin:
    started = time.perf_counter()
    state = jax.block_until_ready(chunk(state, buffer))
    print("seconds", (time.perf_counter() - started) / UPDATES, flush=True)
