"""All randomness derives from a seed, a stream and a counter, so none of it needs saving."""

import zlib

import numpy as np


def stream(seed: int, name: str, counter: int = 0) -> np.random.Generator:
    """Independent generators: a test task never shares its draws with a training task."""
    return np.random.default_rng([zlib.crc32(name.encode()), counter, seed])
