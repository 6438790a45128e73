"""From settings to the methods that they name."""

from typing import Any

import jax
import numpy as np

from umrl.discovery.dads import Dads
from umrl.discovery.diayn import Diayn
from umrl.discovery.judged import Judged
from umrl.discovery.metra import Metra
from umrl.discovery.random import RandomDiscovery
from umrl.discovery.skills import SkillDiscovery, SkillMethod
from umrl.discovery.slow import SlowDiscovery
from umrl.discovery.snapshots import SnapshotDiscovery
from umrl.discovery.sumr import Sumr
from umrl.errors import UmrlError, describe, unknown
from umrl.interfaces import (
    Discovered,
    Discovery,
    Episodes,
    Learner,
    MetaTrainer,
    TaskFamily,
    extras_of,
)
from umrl.meta.infer import Infer
from umrl.meta.maml import Maml, MamlLearner, init_state
from umrl.meta.pearl import Pearl
from umrl.seeding import stream
from umrl.settings import Settings
from umrl.spec import EnvSpec
from umrl.tasks.designed import make_family
from umrl.tasks.labels import label_each
from umrl.usercode import load_function, names_code


def make_discovery(settings: Settings, spec: EnvSpec) -> Discovery[Any]:
    for name in settings.features:
        if name not in spec.obs_names:
            raise unknown("observation in --features", name, spec.obs_names)
    chosen = settings.features or spec.obs_names
    features = tuple(i for i, name in enumerate(spec.obs_names) if name in chosen)
    if names_code(own := str(settings.discover)):
        return _build(own, Discovery, spec=spec, features=features)
    if settings.discover == "slow":
        return SlowDiscovery(spec, features, settings.slow, settings.ppo)
    if settings.discover == "random":
        return RandomDiscovery(spec, features, settings.discriminator, settings.skills.episodes)
    if settings.discover == "metra":
        return SkillDiscovery(spec, Metra(features, settings.metra), settings.skills)
    if settings.discover in (None, "diayn"):
        return SkillDiscovery(spec, Diayn(features, settings.discriminator), settings.skills)
    method: SkillMethod = Dads(features, settings.dads)
    if settings.dads.tasks == "discriminator":
        classes = settings.dads.discrete or settings.discriminator.skills
        judge = Diayn(features, settings.discriminator.model_copy(update={"skills": classes}))
        method = Judged(method, judge)
    trainer = SkillDiscovery(spec, method, settings.skills)
    if settings.discover == "sumr":
        return Sumr(trainer, settings.snapshots, settings.sumr)
    return SnapshotDiscovery(trainer, settings.snapshots)


def make_meta_trainer(
    settings: Settings, spec: EnvSpec, discovered: Discovered
) -> MetaTrainer[Any]:
    if names_code(settings.meta):
        return _build(settings.meta, MetaTrainer, spec=spec, discovered=discovered)
    if settings.meta == "infer":
        return Infer(spec, discovered, settings.infer, settings.ppo)
    if settings.meta == "pearl":
        return Pearl(spec, discovered, settings.pearl)
    return Maml(spec, discovered, settings.maml)


def find_family(name: str, env: str, spec: EnvSpec) -> TaskFamily:
    if not names_code(name):
        return make_family(env, name)
    family = _build(name, TaskFamily, spec=spec)
    try:
        tasks, episodes = family.sample(stream(0, "trial"), 2), Episodes.blank(spec, 2)
        episodes.extras.update(dict.fromkeys(extras_of(family), episodes.valid * 1.0))
        jax.eval_shape(label_each, family, tasks, episodes)
        if np.ndim(tasks) != 2:
            raise ValueError(f"sample gave shape {np.shape(tasks)}, not [count, task size]")
    except Exception as error:
        raise UmrlError(
            f"{name} cannot label episodes ({describe(error)}); make it an equinox.Module whose "
            "label uses jax.numpy and returns (rewards, ended), each shaped like episodes.valid"
        ) from error
    return family


def _build(reference: str, protocol: type, **given: Any) -> Any:
    maker = load_function(reference)
    try:
        built = maker(*given.values())
    except Exception as error:
        raise UmrlError(
            f"{reference} failed ({describe(error)}); it must take ({', '.join(given)})"
        ) from error
    if missing := [x for x in dir(protocol) if not x.startswith("_") and not hasattr(built, x)]:
        raise UmrlError(
            f"{reference} lacks {', '.join(missing)}; see {protocol.__name__} in umrl.interfaces"
        )
    return built


def untrained_tasks(settings: Settings, spec: EnvSpec) -> Discovered:
    if settings.tasks is not None:
        return Discovered(find_family(settings.tasks, settings.env, spec))
    discovery = make_discovery(settings, spec)
    return discovery.discovered(discovery.init(stream(settings.seed, "discovery init")))


def untrained_learner(settings: Settings, spec: EnvSpec) -> Learner[Any]:
    """Also the structure that a saved learner is read into."""
    rng = stream(settings.seed, "meta init")
    if settings.meta == "maml":  # it holds no tasks, which are slow to set up
        return MamlLearner(init_state(rng, spec, settings.maml), settings.maml)
    trainer = make_meta_trainer(settings, spec, untrained_tasks(settings, spec))
    return trainer.learner(trainer.init(rng))
