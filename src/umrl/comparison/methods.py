"""From the names that a user gives to each method's settings."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from umrl.compare_settings import CompareSettings, Variant, VimeSettings
from umrl.errors import UmrlError, unknown
from umrl.experiments.training import DISCOVERY, of_discovery
from umrl.given import flatten, merge, validate
from umrl.presets import EPISODES, resolve
from umrl.settings import GROUPS, Settings
from umrl.usercode import load_function, names_code

DEFAULT_METHODS = ("slow+infer", "diayn+maml", "random+maml", "vime", "best-skill", "scratch")
UNTRAINED = ("scratch", "sac", "zero")
BASELINES = ("vime", "best-skill", *UNTRAINED)
DISCOVERIES = tuple(name for name in GROUPS if name not in EPISODES)
META_LEARNED, DISCOVERY_ALONE = "meta-learned", "discovery alone"


@dataclass(frozen=True)
class Method:
    name: str
    kind: str  # a baseline's name, META_LEARNED or DISCOVERY_ALONE
    settings: Settings  # a baseline's are those of diayn+maml
    vime: VimeSettings
    episodes: int

    @property
    def discovers(self) -> bool:
        return self.settings.discover is not None and self.kind not in ("vime", *UNTRAINED)

    @property
    def identity(self) -> dict[str, Any]:
        """What its results depend on, apart from the seed and the test."""
        settings = self.settings
        ignored = {"seed", "discovery_seed", "sim", "env", *settings.idle_groups}
        if self.kind != META_LEARNED:
            ignored |= {"meta", "meta_steps"}
            ignored |= {*GROUPS[settings.meta]} - {*of_discovery(settings)} - {"maml"}
        if self.kind in UNTRAINED:
            ignored |= DISCOVERY
        own = settings.model_dump(mode="json", exclude=ignored)
        own |= {"vime": self.vime.model_dump()} if self.kind == "vime" else {}
        return {"kind": self.kind} | flatten(own)


def make_methods(asked: CompareSettings, shared: Mapping[str, Any], seed: int) -> list[Method]:
    """`shared` holds the training settings that were given for all."""
    names = asked.methods or (() if asked.variants else DEFAULT_METHODS)
    variants = [*(Variant(name=name, method=name) for name in names), *asked.variants]
    taken = [variant.name for variant in variants]
    if twice := [name for name in taken if taken.count(name) > 1]:
        raise UmrlError(f"two methods are named {twice[0]}; give each once")
    return [_make_method(variant, asked, shared, seed) for variant in variants]


def _make_method(
    variant: Variant, asked: CompareSettings, shared: Mapping[str, Any], seed: int
) -> Method:
    own = merge(variant.model_extra or {})
    if common := sorted({"env", "sim", "seed"} & set(own)):
        raise UmrlError(f"{variant.name} has its own {common[0]}; all methods must share that")
    layers = {"vime": asked.vime.model_dump()}, {"vime": own.pop("vime", {})}
    vime = validate(CompareSettings, merge(*layers)).vime
    given = merge(shared, own, {"seed": seed})
    if named := sorted({"discover", "tasks", "meta"} & set(given)):
        raise UmrlError(
            f"compare takes no {named[0]} setting; name methods as DISCOVER+META or FAMILY+META, "
            "and the test tasks as test.tasks"
        )
    if "discovery_seed" in given:
        raise UmrlError(
            "seeds that shared a discovery would not be independent; drop discovery_seed"
        )
    kind, parts = _parse(variant.method)
    if "tasks" in parts:
        given.pop("features", None)
    episodes = min(variant.episodes or asked.test.episodes, asked.test.episodes)
    return Method(variant.name, kind, resolve(given["env"], given | parts), vime, episodes)


def _parse(method: str) -> tuple[str, dict[str, str]]:
    if method in BASELINES:
        return method, {"discover": "diayn", "meta": "maml"}
    source, plus, meta = method.rpartition("+")
    if not plus:
        if method not in DISCOVERIES and not names_code(method):
            raise unknown(
                "method", method, ["DISCOVER+META", "FAMILY+META", *BASELINES, *DISCOVERIES]
            )
        return DISCOVERY_ALONE, {"discover": method}
    discovers = source in DISCOVERIES
    if names_code(source):  # a discovery method takes the features too
        discovers = len(inspect.signature(load_function(source)).parameters) > 1
    return META_LEARNED, {"discover" if discovers else "tasks": source, "meta": meta}
