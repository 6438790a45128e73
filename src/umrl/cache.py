"""Keeps what JAX compiles from one command to the next."""

import os

from platformdirs import user_cache_path

MOST_BYTES = 100_000_000  # some thousands of functions; JAX lists them all whenever it adds one


def cache_variables() -> dict[str, str]:
    """To set before JAX is imported. A cache that the user has set up is left as it is."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return {}
    folder = user_cache_path("umrl")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # what is in it gets run
    except OSError:
        return {}
    usual = {
        "JAX_COMPILATION_CACHE_DIR": str(folder),
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(MOST_BYTES),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.05",
    }
    writable = os.access(folder, os.W_OK)
    return {name: value for name, value in usual.items() if writable and name not in os.environ}
