"""Any Gymnasium environment, unchanged, as a reward-free batch over one or more processes."""

import time
from functools import partial
from typing import Any

import numpy as np

from umrl.envs.cores import Pacer, usable_cores
from umrl.envs.instances import REWARD, TERMINATED, Factory, Instances
from umrl.envs.rollout import Step
from umrl.envs.worker import Worker
from umrl.errors import UmrlError
from umrl.settings import SimSettings

LARGEST = float(np.finfo(np.float32).max)


class GymEnv:
    """Of N processes, the k-th has instances k, k + N, and so on. This process is the first.

    Each episode has its own seed, so the number of processes changes no result.
    """

    max_parallel = 128  # each instance may hold megabytes

    def __init__(self, factory: Factory, sim: SimSettings, own_reward: bool) -> None:
        self._build = partial(Instances, factory, sim.horizon, own_reward)
        self._own_reward, self._asked = own_reward, sim.workers
        self.local = self._build()
        self.spec = self.local.spec
        self.workers: list[Worker] = []
        self.alone_because = ""
        """Why it keeps to one process, if workers were tried and proved unfit."""
        self.non_finite: set[str] = set()
        """The observations that have been so."""
        self._pacer = Pacer(usable_cores())
        self._count, self.processes, self._seconds, self._steps = 0, 1, 0.0, 0

    def reset(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self._steps:
            self._pacer.record(self._count, self.processes, self._seconds, self._steps)
        self._count, self._seconds, self._steps = count, 0.0, 0
        self.processes = shares = self._hire(min(count, self._asked or self._pacer.choose(count)))
        self._never = np.zeros(count, bool)
        seeds = rng.integers(2**31, size=count).tolist()
        obs = np.empty((count, self.spec.obs_size), np.float32)
        for k, rows in self._call("reset", {k: (seeds[k::shares],) for k in range(shares)}).items():
            obs[k::shares] = rows
        if not (finite := np.isfinite(obs).all(0)).all():
            name = self.spec.obs_names[finite.argmin()]
            raise UmrlError(f"the environment's reset gave a non-finite {name}; fix it")
        return obs

    def step(self, actions: np.ndarray, running: np.ndarray) -> Step:
        started, shares, going = time.perf_counter(), self.processes, running.tolist()
        if shares == 1:
            table = self.local.step(going, actions)
        else:
            table = np.zeros((len(actions), self.spec.obs_size + 3))
            busy = [k for k in range(shares) if any(going[k::shares])]
            calls = {k: (going[k::shares], actions[k::shares].astype("f4").tobytes()) for k in busy}
            for k, rows in self._call("step_bytes", calls).items():
                table[k::shares] = np.frombuffer(rows).reshape(-1, table.shape[1])
        self._steps += sum(going)
        self._seconds += time.perf_counter() - started
        obs, ended, unstable = table[:, :TERMINATED], table[:, TERMINATED:REWARD] > 0, self._never
        if np.count_nonzero(fine := np.abs(obs) <= LARGEST) < obs.size:
            self.non_finite.update(np.array(self.spec.obs_names)[~fine.all(0)])
            obs, unstable = np.where(fine, obs, np.nan), np.asarray(~fine.all(1))
        extras = {"reward": table[:, REWARD].copy()} if self._own_reward else {}
        return Step(obs.astype(np.float32), ended[:, 0], ended[:, 1], unstable, extras)

    def _call(self, method: str, arguments: dict[int, tuple[Any, ...]]) -> dict[int, Any]:
        """On those processes, all at once."""
        others = [k for k in arguments if k]
        try:
            for k in others:
                self.workers[k - 1].ask(method, *arguments[k])
            own = {0: getattr(self.local, method)(*arguments[0])} if 0 in arguments else {}
            return own | {k: self.workers[k - 1].answer() for k in others}
        except BaseException:  # their unread answers would pass for later ones
            self._dismiss()
            raise

    def _hire(self, processes: int) -> int:
        """Start workers, if there are too few. Returns how many processes there are to use."""
        first = len(self.workers) + 1
        try:
            while len(self.workers) + 1 < processes:
                self.workers.append(Worker(self._build, "set --sim.workers 1"))
            if first < processes and not self._asked:
                self._compare(range(first, processes))
        except UmrlError as error:
            self._dismiss()
            if self._asked:
                raise
            self.alone_because, self._pacer.most = str(error), 1
            return 1
        return processes

    def _compare(self, new: range) -> None:
        """A new process lacks whatever the user's script has changed since its imports."""
        own, *others = self._call("sample", dict.fromkeys((0, *new), ())).values()
        if not all(np.array_equal(own, other, equal_nan=True) for other in others):
            raise UmrlError(
                "the same seed and actions gave another episode in another process; if that does "
                "no harm, set --sim.workers to the number of cores"
            )

    def _dismiss(self) -> None:
        while self.workers:
            self.workers.pop().close()
