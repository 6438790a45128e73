import os
import shutil
import tempfile

import jax
import pytest
from hypothesis import settings

import umrl

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Workers and subprocesses compile hastily, and share what any of them has compiled."""
    if not hasattr(config, "workerinput"):
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        for name, value in [
            ("jax_compilation_cache_dir", cache.name),
            ("jax_persistent_cache_min_compile_time_secs", 0),
        ]:
            os.environ[name.upper()] = str(value)
            jax.config.update(name, value)


@pytest.fixture(scope="module", autouse=True)
def _forget_compiled_code():
    """Each compiled function holds memory maps, and Linux allows a process 65,530."""
    yield
    jax.clear_caches()


@pytest.fixture(scope="session")
def smoke_run(tmp_path_factory):
    """A finished run on point, which tests must not change."""
    out = tmp_path_factory.mktemp("smoke") / "run"
    umrl.train("point", out=out, preset="smoke", progress=False)
    return out


@pytest.fixture
def run_copy(smoke_run, tmp_path):
    return shutil.copytree(smoke_run, tmp_path / "run")


@pytest.fixture(scope="session")
def default_learner(tmp_path_factory):
    """The default method after a few seconds on point."""
    out = tmp_path_factory.mktemp("default") / "run"
    budgets = {"discovery_steps": 200_000, "meta_steps": 400_000}
    return umrl.train("point", out=out, ppo={"width": 64}, progress=False, **budgets)


@pytest.fixture(scope="session")
def goal_learner(tmp_path_factory):
    """MAML after a few seconds on the hand-designed point goals."""
    out = tmp_path_factory.mktemp("goal") / "run"
    maml = {"tasks": 10, "episodes": 20, "outer_episodes": 10, "width": 32, "inner_rate": 0.01}
    return umrl.train("point", out=out, tasks="goal", meta_steps=700_000, maml=maml, progress=False)
