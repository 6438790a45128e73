"""Completes what the user gave: first the methods, then the preset's budgets and sizes."""

from collections.abc import Mapping
from typing import Any

from umrl.errors import UmrlError
from umrl.given import merge, validate
from umrl.settings import GROUPS, Settings
from umrl.usercode import names_code

# Environment steps by method and environment. "other" is any environment that is not listed.
# These are all that slow and infer take from an environment's name.
type Budgets = dict[str, dict[str, int]]
DADS = ("dads", "off-dads", "sumr")
DADS_BUDGET = {"point": 300_000, "cheetah": 1_500_000, "ant": 3_500_000, "other": 600_000}
STANDARD_BUDGETS: Budgets = {
    "slow": {"point": 400_000, "cheetah": 3_500_000, "ant": 11_000_000, "other": 1_500_000},
    "discovery": {"point": 300_000, "cheetah": 2_400_000, "ant": 2_400_000, "other": 400_000},
    "dads": DADS_BUDGET,
    "off-dads": DADS_BUDGET,
    "sumr": DADS_BUDGET,
    "infer": {"point": 700_000, "cheetah": 4_000_000, "ant": 7_000_000, "other": 1_000_000},
    "maml": {"point": 600_000, "cheetah": 8_000_000, "ant": 8_000_000, "other": 4_000_000},
    "pearl": {"point": 700_000, "cheetah": 1_500_000, "ant": 2_400_000, "other": 600_000},
}
PAPER_BUDGETS: Budgets = STANDARD_BUDGETS | {
    "discovery": {"point": 50_000, "other": 10_000_000},
    "dads": {"other": 20_000_000},
    "off-dads": {"other": 5_000_000},
    "sumr": {"other": 5_000_000},
    "maml": {"point": 51_000_000, "other": 67_200_000},
    "pearl": {"other": 2_700_000},
}
SMOKE_BUDGETS: Budgets = {"discovery": {"other": 10_000}, "meta": {"other": 20_000}}
SIZES: dict[str, dict[str, Any]] = {
    "smoke": {
        "discriminator": {"skills": 4, "width": 16},
        "metra": {"width": 16},
        "skills": {"width": 16, "batch": 32, "episodes": 8, "replay_steps": 2000},
        "maml": {"tasks": 4, "episodes": 4, "outer_episodes": 4, "width": 16},
        "ppo": {"steps_per_action": 800, "width": 16, "batches": 4},
        "infer": {"repertoire": 16},
        "dads": {"width": 16, "rivals": 4},
        "snapshots": {"skills": 4},
        "pearl": {"width": 16, "encoder_width": 16, "tasks": 6, "trials": 4, "replay_steps": 5000},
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
        "dads": {"width": 512, "rivals": 100},
        "pearl": {
            "width": 300,
            "encoder_width": 200,
            "layers": 3,
            "tasks": 16,
            "batch": 256,
            "context": 100,
            "learning_rate": 3e-4,
            "encoder_learning_rate": 3e-4,
            "discount": 0.99,
            "polyak": 0.005,
            # The paper multiplies rewards by 5, at a temperature of 1 and a KL weight of 0.1.
            "temperature": 1 / 5,
            "kl_weight": 0.1 / 5**2,
            "learn_temperature": False,
            "decoding": 0,
            "shaping": False,
            "trials": 8,
            "updates_per_step": 0.4,
            "replay_steps": 2_700_000,
            "recent": 100,
            "average": 1,
        },
    },
}
# For METRA and DADS, whose rewards are small and pay for moving.
MOVING_SAC = {"temperature": 0.01, "entropy": -0.5, "learn_temperature": True, "shaping": False}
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
DADS_SIZES: dict[str, dict[str, Any]] = {
    "standard": {
        "width": 128,
        "discount": 0.96,
        "episodes": 25,
        "updates_per_step": 0.04,
        "replay_steps": 100_000,
        "stop_tolerance": 0.05,
    },
    # The paper multiplies rewards by 10.
    "paper": {"width": 512, "batch": 256, "polyak": 0.005, "temperature": 0.1, "entropy": -1},
}
PAPER_ON_POLICY = {
    "skills": {"discount": 0.995, "updates_per_step": 64 / 2000},
    "dads.update_every": 2,
}
PAPER_OFF_POLICY = {
    "skills": {"episodes": 3, "updates_per_step": 64 / 500, "replay_steps": 10_000},
    "dads.update_every": 8,
}
# A legged body has endless room and many poses, so DIAYN's skills must be pushed to travel.
LEGGED = {
    "discriminator": {"blur": 4, "frozen_updates": 8000},
    "skills": {"shaping": True},
    "maml": {"tasks": 10, "outer_episodes": 15, "inner_rate": 0.1, "noise": 0.5, "max_kl": 0.02},
}
# With its whole range, SAC throws the ant about until it lands on its back.
GENTLE = {"reach": 0.25, "entropy": 0.1}
# A mixture can tell skills apart by how they rock on the spot. One Gaussian sees only their travel.
DADS_ANT = {"skills": GENTLE, "dads": {"components": 1, "fan": 0.3}, "sumr.on_the_way": True}
TUNED: dict[tuple[str, str], dict[str, Any]] = {
    ("standard", "cheetah"): LEGGED,
    ("standard", "ant"): LEGGED | {"pearl": GENTLE | {"context": 48}},
    ("standard", "point"): {
        "pearl": {"width": 64, "entropy": -0.5, "trials": 64, "updates_per_step": 0.012},
    },
    ("paper", "point"): {"discriminator": {"skills": 50}, "maml": {"tasks": 50}},
}
# Tested on the tasks that it trains on, MAML gains from a longer fit to them.
DESIGNED_POINT = {
    "meta_steps": 3_000_000,
    "maml": {"tasks": 12, "episodes": 40, "outer_episodes": 15, "inner_rate": 0.03},
}
SMOKE_EVALUATION = {"count": 4, "episodes": 8}
# Episodes for (`adapt`, `evaluate`) when none are asked for.
EPISODES = {"infer": (5, 20), "maml": (100, 400), "pearl": (3, 8)}
USUAL_META = {"slow": "infer", "metra": "infer"} | dict.fromkeys(DADS, "pearl")


def usual_episodes(meta: str) -> tuple[int, int]:
    return EPISODES.get(meta, EPISODES["infer"])


def resolve(env: str, given: Mapping[str, Any]) -> Settings:
    given = merge(given)
    preset, designed = str(given.get("preset", "standard")), given.get("tasks") is not None
    discover = given.get("discover", None if designed else "diayn" if preset == "paper" else "slow")
    own = names_code(str(discover or given.get("tasks")))
    meta = given.get("meta", "infer" if own else USUAL_META.get(str(discover), "maml"))

    def budget(*names: Any) -> int:
        """Under the first of the names that the preset lists. Validation names a bad one."""
        budgets = {"smoke": SMOKE_BUDGETS, "paper": PAPER_BUDGETS}.get(preset, STANDARD_BUDGETS)
        steps = next(budgets[name] for name in map(str, names) if name in budgets)
        return steps.get(env, steps["other"])

    defaults = {
        "env": env,
        "discover": discover,
        "meta": meta,
        # They pay on tasks like those of training, and overshoot on others.
        "maml.extra_steps": 2 if designed else 0,
        "discovery_steps": budget(discover, "discovery"),
        "meta_steps": budget(meta, "meta", "pearl"),
    }
    layers = [defaults, SIZES.get(preset, {}), TUNED.get((preset, env), {})]
    if designed and (preset, env, meta) == ("standard", "point", "maml"):
        layers.append(DESIGNED_POINT)
    if discover == "metra":
        layers += [{"skills": MOVING_SAC}, METRA_SIZES.get(preset, {})]
    if discover in DADS:
        layers += _dads_layers(discover == "dads", preset, env)
    settings = validate(Settings, merge(*layers, given))
    if not {"discover", "tasks", "meta"} & set(given):
        _refuse_idle_groups(given, settings)
    if settings.discovery_seed is None:
        return settings.model_copy(update={"discovery_seed": settings.seed})
    return settings


def _dads_layers(on_policy: bool, preset: str, env: str) -> list[dict[str, Any]]:
    skills = MOVING_SAC | DADS_SIZES.get(preset, {})
    # On-policy, the buffer holds one round.
    skills |= {"replay_steps": 1} if on_policy else {"importance_clip": 10}
    if preset == "paper":
        return [{"skills": skills}, PAPER_ON_POLICY if on_policy else PAPER_OFF_POLICY]
    return [{"skills": skills}, DADS_ANT if (preset, env) == ("standard", "ant") else {}]


def _refuse_idle_groups(given: Mapping[str, Any], settings: Settings) -> None:
    """Settings for a method that was not named would be ignored without a word."""
    for method, groups in GROUPS.items():
        if idle := sorted(set(groups) & set(given) & settings.idle_groups):
            flag = "--meta" if method in EPISODES else "--discover"
            raise UmrlError(
                f"the default method, {settings.method}, has no use for {idle[0]} settings; add "
                f"{flag} {method}, or drop them"
            )
