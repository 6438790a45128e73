"""Completes what the user gave: first the methods, then the preset's budgets and sizes."""

from collections.abc import Mapping
from typing import Any

from umrl.errors import UmrlError
from umrl.settings import GROUPS, Settings, merge, validate

# Environment steps for (discovery, meta-training). "other" is any environment that is not built in.
BUDGETS = {
    "smoke": {"other": (10_000, 20_000)},
    "standard": {
        "point": (300_000, 600_000),
        "cheetah": (2_400_000, 8_000_000),
        "ant": (2_400_000, 8_000_000),
        "other": (400_000, 4_000_000),
    },
    "paper": {"point": (50_000, 51_000_000), "other": (10_000_000, 67_200_000)},
}
# For slow and infer, outside `smoke`. They are all that these two take from an environment's name.
PPO_BUDGETS = {
    "point": (400_000, 700_000),
    "cheetah": (3_500_000, 4_000_000),
    "ant": (11_000_000, 7_000_000),
    "other": (1_500_000, 1_000_000),
}
SIZES: dict[str, dict[str, Any]] = {
    "smoke": {
        "discriminator": {"skills": 4, "width": 16},
        "metra": {"width": 16},
        "skills": {"width": 16, "batch": 32, "episodes": 8, "replay_steps": 2000},
        "maml": {"tasks": 4, "episodes": 4, "outer_episodes": 4, "width": 16},
        "ppo": {"steps_per_action": 800, "width": 16, "batches": 4},
        "infer": {"repertoire": 16},
    },
    "standard": {},
    "paper": {
        "discriminator": {"width": 300, "learning_rate": 3e-4, "blur": 0},
        "skills": {
            "width": 300,
            "batch": 128,
            "learning_rate": 3e-4,
            "episodes": 10,
            "updates_per_step": 1,
            "learn_temperature": False,
            "replay_steps": 1_000_000,
        },
        "maml": {"width": 300, "inner_rate": 0.1, "trace_decay": 1, "outer_episodes": 20},
    },
}
METRA_SAC = {"temperature": 0.01, "entropy": -0.5, "learn_temperature": True, "shaping": False}
METRA_SIZES: dict[str, dict[str, Any]] = {
    "standard": {"skills": {"width": 128, "replay_steps": 500_000}},
    "paper": {
        "metra": {"width": 1024, "learning_rate": 1e-4},
        "skills": {
            "width": 1024,
            "batch": 256,
            "learning_rate": 1e-4,
            "polyak": 0.005,
            "episodes": 8,
            "updates_per_step": 50 / 1600,
        },
    },
}
# A legged body has endless room and many poses, so DIAYN's skills must be pushed to travel.
LEGGED = {
    "discriminator": {"blur": 4, "frozen_updates": 8000},
    "skills": {"shaping": True},
    "maml": {"tasks": 10, "outer_episodes": 15, "inner_rate": 0.1, "noise": 0.5, "max_kl": 0.02},
}
TUNED: dict[tuple[str, str], dict[str, Any]] = {
    ("standard", "cheetah"): LEGGED,
    ("standard", "ant"): LEGGED,
    ("paper", "point"): {"discriminator": {"skills": 50}, "maml": {"tasks": 50}},
}
# Tested on the tasks that it trains on, MAML gains from a longer fit to them.
DESIGNED_POINT = {
    "meta_steps": 3_000_000,
    "maml": {"tasks": 12, "episodes": 40, "outer_episodes": 15, "inner_rate": 0.03},
}
SMOKE_EVALUATION = {"count": 4, "episodes": 8}
# Episodes for (`adapt`, `evaluate`) when none are asked for.
EPISODES = {"infer": (5, 20), "maml": (100, 400)}


def resolve(env: str, given: Mapping[str, Any]) -> Settings:
    given = merge(given)
    preset, designed = str(given.get("preset", "standard")), given.get("tasks") is not None
    discover = given.get("discover", None if designed else "diayn" if preset == "paper" else "slow")
    meta = given.get("meta", "infer" if discover in ("slow", "metra") else "maml")

    def budget(uses_ppo: bool) -> tuple[int, int]:
        table = BUDGETS.get(preset, BUDGETS["standard"])  # validation names a bad preset
        table = PPO_BUDGETS if uses_ppo and preset != "smoke" else table
        return table.get(env, table["other"])

    defaults = {
        "env": env,
        "discover": discover,
        "meta": meta,
        # They pay on tasks like those of training, and overshoot on others.
        "maml.extra_steps": 2 if designed else 0,
        "discovery_steps": budget(discover == "slow")[0],
        "meta_steps": budget(meta == "infer")[1],
    }
    layers = [defaults, SIZES.get(preset, {}), TUNED.get((preset, env), {})]
    if designed and (preset, env, meta) == ("standard", "point", "maml"):
        layers.append(DESIGNED_POINT)
    if discover == "metra":
        layers += [{"skills": METRA_SAC}, METRA_SIZES.get(preset, {})]
    settings = validate(Settings, merge(*layers, given))
    if not {"discover", "tasks", "meta"} & set(given):
        _refuse_idle_groups(given, settings)
    if settings.discovery_seed is None:
        return settings.model_copy(update={"discovery_seed": settings.seed})
    return settings


def _refuse_idle_groups(given: Mapping[str, Any], settings: Settings) -> None:
    """Settings for a method that was not named would be ignored without a word."""
    for method, groups in GROUPS.items():
        if idle := sorted(set(groups) & set(given) & settings.idle_groups):
            flag = "--meta" if method in EPISODES else "--discover"
            raise UmrlError(
                f"the default method, {settings.method}, has no use for {idle[0]} settings; add "
                f"{flag} {method}, or drop them"
            )
