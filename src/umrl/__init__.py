"""Unsupervised meta-reinforcement learning: train without a reward, then adapt to any."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from umrl.errors import UmrlError, UmrlWarning

if TYPE_CHECKING:
    from umrl.comparison.compare import compare
    from umrl.experiments.agent import Agent
    from umrl.experiments.checkup import check
    from umrl.experiments.evaluation import evaluate
    from umrl.experiments.film import video
    from umrl.experiments.learner import TrainedLearner, load
    from umrl.experiments.onnx_file import export
    from umrl.experiments.policy import Policy, Result, load_result
    from umrl.experiments.training import train
    from umrl.report.page import write_report

# Imported on first use, so that `umrl --help` does not wait for JAX.
_HOMES = {
    "Agent": "experiments.agent",
    "Policy": "experiments.policy",
    "Result": "experiments.policy",
    "TrainedLearner": "experiments.learner",
    "check": "experiments.checkup",
    "compare": "comparison.compare",
    "evaluate": "experiments.evaluation",
    "export": "experiments.onnx_file",
    "load": "experiments.learner",
    "load_result": "experiments.policy",
    "train": "experiments.training",
    "video": "experiments.film",
    "write_report": "report.page",
}
__all__ = [
    "Agent",
    "Policy",
    "Result",
    "TrainedLearner",
    "UmrlError",
    "UmrlWarning",
    "check",
    "compare",
    "evaluate",
    "export",
    "load",
    "load_result",
    "train",
    "video",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'umrl' has no attribute {name!r}")
    return getattr(import_module(f"umrl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
