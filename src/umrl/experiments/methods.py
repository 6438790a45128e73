"""From settings to the methods that they name."""

import math
from typing import Any

from umrl.discovery.diayn import Diayn
from umrl.discovery.random import RandomDiscovery
from umrl.discovery.skills import SkillDiscovery
from umrl.errors import unknown
from umrl.interfaces import Discovered, Discovery, EnvSpec, Learner, MetaTrainer
from umrl.meta import maml
from umrl.seeding import stream
from umrl.settings import Settings


def make_discovery(settings: Settings, spec: EnvSpec) -> Discovery[Any]:
    for name in settings.features:
        if name not in spec.obs_names:
            raise unknown("observation in --features", name, spec.obs_names)
    chosen = settings.features or spec.obs_names
    features = tuple(i for i, name in enumerate(spec.obs_names) if name in chosen)
    if settings.discover == "random":
        return RandomDiscovery(spec, features, settings.discriminator, settings.skills.episodes)
    return SkillDiscovery(spec, Diayn(features, settings.discriminator), settings.skills)


def make_meta_trainer(
    settings: Settings, spec: EnvSpec, discovered: Discovered
) -> MetaTrainer[Any]:
    return maml.Maml(spec, discovered, settings.maml)


def untrained_learner(settings: Settings, spec: EnvSpec) -> Learner[Any]:
    """Also the structure that a saved learner is read into."""
    state = maml.init_state(stream(settings.seed, "meta init"), spec, settings.maml)
    return maml.MamlLearner(state, settings.maml)


def check_sizes(settings: Settings, spec: EnvSpec) -> None:
    if settings.discover:
        replay = math.ceil(settings.skills.replay_steps / spec.horizon) + settings.skills.episodes
        spec.check_size(replay, "skills.replay_steps, skills.episodes")
    meta = settings.maml
    each = meta.episodes * meta.inner_steps + meta.outer_episodes
    spec.check_size(meta.tasks * each, "maml.tasks, maml.episodes, maml.outer_episodes")
