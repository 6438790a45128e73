"""Evaluating on several processes."""

import pytest

import umrl
from umrl.baselines.controls import ZeroAction
from umrl.envs.cores import CORES_VARIABLE
from umrl.envs.worker import Worker
from umrl.errors import UmrlError
from umrl.experiments import crew


@pytest.fixture
def asked(monkeypatch):
    """The workers that were given updates. They start after the first."""
    workers, ask = [], Worker.ask
    monkeypatch.setattr(crew, "WORTH_STARTING", 0)
    monkeypatch.setenv(CORES_VARIABLE, "3")
    monkeypatch.setattr(Worker, "ask", lambda self, *x: (workers.append(self), ask(self, *x)))
    return workers


def test_processes_give_the_result_of_one_and_then_end(asked, monkeypatch, run_copy):
    shared = umrl.evaluate(run_copy, count=4, episodes=3, progress=False)
    assert len(set(asked)) == 2
    assert all(worker.process.returncode is not None for worker in asked)
    asked.clear()
    monkeypatch.setenv(CORES_VARIABLE, "1")
    assert umrl.evaluate(run_copy, count=4, episodes=3, progress=False) == shared
    assert not asked


def test_a_killed_process_is_reported(asked):
    learner, lessons = ZeroAction(None), [(k, None, None) for k in range(3)]
    with crew.Crew() as busy:
        assert busy.update_all(learner, lessons) == busy.update_all(learner, lessons) == [0, 1, 2]
        asked[0].process.kill()
        with pytest.raises(UmrlError, match=r"died.*on one core"):
            busy.update_all(learner, lessons)
