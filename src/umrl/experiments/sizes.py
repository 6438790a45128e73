"""What a run will hold and compute, worked out from its settings before anything is allocated."""

import math
from collections.abc import Iterator

from umrl.meta.repertoire import SAMPLES
from umrl.meta.trials import capacity
from umrl.rl.practice import episodes_a_round
from umrl.settings import SacSettings, Settings
from umrl.spec import EnvSpec

PPO_COPIES = 12  # a round holds its steps, their tasks, and two inputs of three times their size
PEARL_COPIES = 100  # an update holds each step in the layers of several networks
# Forward passes of one network, for each step that is learned from. A gradient costs two more.
SAC_PASSES, MAML_PASSES = 19, 40


def held(settings: Settings, spec: EnvSpec) -> Iterator[tuple[int, str]]:
    """Each large store, in episodes, and the settings that size it."""
    idle, skills, pearl, maml = settings.idle_groups, settings.skills, settings.pearl, settings.maml
    if "skills" not in idle:
        replay = math.ceil(skills.replay_steps / spec.horizon) + skills.episodes
        yield replay, "skills.replay_steps, skills.episodes"
    if "ppo" not in idle:
        yield PPO_COPIES * episodes_a_round(spec, settings.ppo), "ppo.steps_per_action"
    if "infer" not in idle:
        yield math.ceil(2 * SAMPLES * settings.infer.repertoire / spec.horizon), "infer.repertoire"
    if "snapshots" not in idle:
        yield settings.snapshots.skills, "snapshots.skills"
    if "pearl" not in idle:
        yield capacity(spec, pearl), "pearl.replay_steps, pearl.trials"
        steps = PEARL_COPIES * pearl.tasks * (pearl.batch + pearl.context)
        yield steps // spec.horizon, "pearl.tasks, pearl.batch, pearl.context"
    if "maml" not in idle:
        each = maml.episodes * maml.inner_steps + maml.outer_episodes
        yield maml.tasks * each, "maml.tasks, maml.episodes, maml.outer_episodes"


def check_sizes(settings: Settings, spec: EnvSpec) -> None:
    for episodes, names in held(settings, spec):
        spec.check_size(episodes, names)


def workload(settings: Settings, spec: EnvSpec) -> tuple[int, int]:
    """Environment steps, and multiplications by a network's weight, in both stages together."""
    size = spec.obs_size + spec.action_size

    def weights(width: int, inputs: int = size, layers: int = 2) -> int:
        return width * (inputs + (layers - 1) * width)

    def sac(group: SacSettings) -> int:
        return SAC_PASSES * group.batch * weights(group.width, layers=group.layers)

    ppo = (6 * settings.ppo.epochs + 3) * weights(settings.ppo.width, 3 * size)
    skills = settings.skills.updates_per_step * sac(settings.skills)
    a_step = {
        "slow": ppo,
        "infer": ppo + 2 * weights(min(256, 8 * size), 2 * size),
        "maml": MAML_PASSES * weights(settings.maml.width),
        "pearl": settings.pearl.updates_per_step * settings.pearl.tasks * sac(settings.pearl),
    }
    discovery = settings.discovery_steps * (settings.discover not in (None, "random"))
    work = discovery * a_step.get(str(settings.discover), skills)
    work += settings.meta_steps * a_step.get(settings.meta, 0)
    return discovery + settings.meta_steps, int(work)
