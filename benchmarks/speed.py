"""Times umrl beside its peers and the simulator's limit, and each feature on its own.

python benchmarks/speed.py peers rollouts training start-up features back-ends --qdax PYTHON ...
"""

import argparse
import itertools
import tempfile
from importlib.util import find_spec
from pathlib import Path

import speed_features
import speed_limits
import speed_peers
from common import save


def peers(given, out):
    for peer in speed_peers.WORK:
        if python := getattr(given, peer):
            save(f"speed-{peer}", speed_peers.beside(peer, python))


def features(given, out):
    for name, scale in itertools.product(given.envs, given.scales):
        case = f"{name}-x{scale}"
        save(f"speed-{case}", speed_features.features(name, scale, out / case))


PARTS = {
    "peers": peers,
    "rollouts": lambda given, out: save("speed-rollouts", speed_limits.rollouts()),
    "training": lambda given, out: save("speed-training", speed_limits.training(out)),
    "start-up": lambda given, out: save("speed-start-up", speed_features.start_up(out)),
    "features": features,
    "back-ends": lambda given, out: save("speed-back-ends", speed_limits.back_ends(given.counts)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    for peer in speed_peers.WORK:
        parser.add_argument(f"--{peer}", metavar="PYTHON", help=f"a Python that has {peer}")
    envs = list(speed_features.ENVS)
    parser.add_argument("--envs", nargs="+", choices=envs, default=envs, help="for features")
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10], help="for features")
    parser.add_argument("--counts", nargs="+", type=int, default=[64], help="ants, for back-ends")
    arguments = parser.parse_args()
    if "peers" in arguments.parts and not any(getattr(arguments, x) for x in speed_peers.WORK):
        parser.error("peers needs the Python of at least one peer")
    if "features" in arguments.parts and not find_spec("onnxruntime"):
        parser.error("features times export, which needs the extra umrl[onnx]")
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](arguments, Path(folder))
