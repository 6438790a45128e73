"""The peer's side of the rollout timing. It runs under envpool's own Python, not umrl's.

For each line on standard input it steps with no policy, and prints the seconds that one step took.
"""

import os
import sys
import time

import envpool
import numpy as np

COUNT, STEPS = 64, 200

name = sys.argv[1]
given = {"terminate_when_unhealthy": False} if name == "Ant-v5" else {}
threads = len(os.sched_getaffinity(0))
pool = envpool.make_gymnasium(name, num_envs=COUNT, num_threads=threads, **given)
actions = np.random.default_rng(0).uniform(-1, 1, (STEPS, COUNT, *pool.action_space.shape))

for _ in sys.stdin:
    started = time.perf_counter()
    pool.reset()
    for action in actions:
        pool.step(action)
    print("seconds", (time.perf_counter() - started) / (COUNT * STEPS), flush=True)
