import itertools

import numpy as np
import pytest
from probes import reach

import umrl
from umrl.settings import GROUPS

LEARNERS = ["infer", "maml", "pearl"]
DISCOVERIES = [name for name in GROUPS if name not in LEARNERS]


@pytest.mark.parametrize(("discover", "meta"), list(itertools.product(DISCOVERIES, LEARNERS)))
def test_every_discovery_method_trains_with_every_meta_learner(discover, meta, tmp_path):
    given = {"discover": discover, "meta": meta, "discovery_steps": 3000, "meta_steps": 3000}
    umrl.train("point", out=tmp_path, preset="smoke", progress=False, **given)
    learner = umrl.load(tmp_path)
    assert learner.summary()["meta_steps"] >= 3000
    result = learner.adapt(reach, 2)
    assert np.isfinite([*result.returns, result.policy_return]).all()


@pytest.mark.parametrize("meta", LEARNERS)
def test_every_meta_learner_trains_on_tasks_that_read_contact_forces(meta, tmp_path):
    given = {"tasks": "thesis-goal", "meta": meta, "meta_steps": 1, "ppo.steps_per_action": 10}
    learner = umrl.train("ant", out=tmp_path, preset="smoke", sim={"horizon": 10}, **given)
    assert learner.summary()["meta_steps"] > 0
