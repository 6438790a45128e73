"""From settings to the methods that they name."""

import math
from typing import Any

from umrl.discovery.dads import Dads
from umrl.discovery.diayn import Diayn
from umrl.discovery.judged import Judged
from umrl.discovery.metra import Metra
from umrl.discovery.random import RandomDiscovery
from umrl.discovery.skills import SkillDiscovery, SkillMethod
from umrl.discovery.slow import SlowDiscovery
from umrl.discovery.snapshots import SnapshotDiscovery
from umrl.discovery.sumr import Sumr
from umrl.errors import unknown
from umrl.interfaces import Discovered, Discovery, EnvSpec, Learner, MetaTrainer
from umrl.meta.infer import Infer
from umrl.meta.maml import Maml, MamlLearner, init_state
from umrl.meta.pearl import Pearl
from umrl.meta.repertoire import SAMPLES
from umrl.meta.trials import capacity
from umrl.rl.practice import episodes_a_round
from umrl.seeding import stream
from umrl.settings import Settings
from umrl.tasks.designed import make_family

PPO_COPIES = 7  # a round holds its observations, and two inputs of three times their size
PEARL_COPIES = 100  # an update holds each step in the layers of several networks


def make_discovery(settings: Settings, spec: EnvSpec) -> Discovery[Any]:
    for name in settings.features:
        if name not in spec.obs_names:
            raise unknown("observation in --features", name, spec.obs_names)
    chosen = settings.features or spec.obs_names
    features = tuple(i for i, name in enumerate(spec.obs_names) if name in chosen)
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
    if settings.meta == "infer":
        return Infer(spec, discovered, settings.infer, settings.ppo)
    if settings.meta == "pearl":
        return Pearl(spec, discovered, settings.pearl)
    return Maml(spec, discovered, settings.maml)


def untrained_learner(settings: Settings, spec: EnvSpec) -> Learner[Any]:
    """Also the structure that a saved learner is read into."""
    rng = stream(settings.seed, "meta init")
    if settings.meta == "maml":  # it holds no tasks, which are slow to set up
        return MamlLearner(init_state(rng, spec, settings.maml), settings.maml)
    if settings.tasks is not None:
        discovered = Discovered(make_family(settings.env, settings.tasks))
    else:
        discovery = make_discovery(settings, spec)
        discovered = discovery.discovered(discovery.init(rng))
    trainer = make_meta_trainer(settings, spec, discovered)
    return trainer.learner(trainer.init(rng))


def check_sizes(settings: Settings, spec: EnvSpec) -> None:
    idle = settings.idle_groups
    if "skills" not in idle:
        replay = math.ceil(settings.skills.replay_steps / spec.horizon) + settings.skills.episodes
        spec.check_size(replay, "skills.replay_steps, skills.episodes")
    if "ppo" not in idle:
        spec.check_size(PPO_COPIES * episodes_a_round(spec, settings.ppo), "ppo.steps_per_action")
    if "infer" not in idle:
        samples = math.ceil(2 * SAMPLES * settings.infer.repertoire / spec.horizon)
        spec.check_size(samples, "infer.repertoire")
    if "snapshots" not in idle:
        spec.check_size(settings.snapshots.skills, "snapshots.skills")
    if "pearl" not in idle:
        pearl = settings.pearl
        spec.check_size(capacity(spec, pearl), "pearl.replay_steps, pearl.trials")
        steps = PEARL_COPIES * pearl.tasks * (pearl.batch + pearl.context)
        spec.check_size(steps // spec.horizon, "pearl.tasks, pearl.batch, pearl.context")
    if "maml" not in idle:
        meta = settings.maml
        each = meta.episodes * meta.inner_steps + meta.outer_episodes
        spec.check_size(meta.tasks * each, "maml.tasks, maml.episodes, maml.outer_episodes")
