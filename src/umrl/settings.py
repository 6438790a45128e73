"""Every setting, once: its type, range, default and help. Flags and TOML keys derive from these.

This module imports no numerical library, so that help and errors come at once.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from umrl.errors import UmrlError

MAX_HORIZON = 10_000
Count = Annotated[int, Field(ge=1, le=10_000)]
Steps = Annotated[int, Field(ge=1)]
Width = Annotated[int, Field(ge=1, le=4096)]
Seed = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Own = Annotated[str, Field(pattern=r"\.py(:|$)")]  # a user's method


class Group(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class SimSettings(Group):
    """the simulator"""

    horizon: Annotated[int, Field(ge=1, le=MAX_HORIZON)] | None = None
    """steps an episode; unset, the environment's own limit"""
    integrator: Literal["implicitfast", "rk4"] | None = None
    """for cheetah and ant; unset, cheetah keeps its file's and ant uses implicitfast"""
    physics: Literal["batch", "mjx"] = "batch"
    """what steps a MuJoCo model in training; mjx compiles whole rollouts, for a GPU"""
    kwargs: dict[str, JsonValue] = {}
    """keyword arguments for a Gymnasium id or factory"""
    workers: Annotated[int, Field(ge=1, le=128)] | None = None
    """processes that step a Gymnasium environment; unset, as many as are measured to help"""
    keyframe: str | None = None
    """of an MJCF file, at which episodes start; unset, its first, if it has one"""
    control_rate: Positive | None = None
    """actions a second, for an MJCF file; unset, as near to 20 as its time step allows"""
    reset_noise: Annotated[float, Field(ge=0)] | None = None
    """on the starting positions and velocities of an MJCF file's joints; unset, 0.02"""
    bodies: tuple[str, ...] = ()
    """of an MJCF file, whose positions are observed as NAME_x, NAME_y and NAME_z"""
    sites: tuple[str, ...] = ()
    """the same for its sites"""
    sensors: bool = True
    """observe an MJCF file's sensors"""


class DiscriminatorSettings(Group):
    """the network D(z|s) behind random and DIAYN tasks"""

    skills: Annotated[int, Field(ge=2, le=1000)] = 20
    """number of skills, and so of tasks"""
    width: Width = 64
    """units in each of two hidden layers"""
    learning_rate: Positive = 1e-3
    """Adam's step size"""
    blur: Annotated[float, Field(ge=0, le=1000)] = 0.3
    """DIAYN's noise on the slowest observation, in standard deviations of random actions"""
    frozen_updates: Annotated[int, Field(ge=0, le=10**9)] = 0
    """SAC updates before DIAYN's discriminator starts to learn"""


class SacSettings(Group):
    width: Width = 64
    """units in each hidden layer"""
    layers: Annotated[int, Field(ge=1, le=8)] = 2
    """hidden layers"""
    batch: Count = 256
    """transitions an update"""
    learning_rate: Positive = 1e-3
    """Adam's step size"""
    discount: Annotated[float, Field(gt=0, lt=1)] = 0.99
    """discount per step"""
    polyak: Fraction = 0.01
    """how far the target critics move an update"""
    reach: Fraction = 1
    """share of each action's range that the policy uses; a strong, light body needs less"""
    temperature: Positive = 0.1
    """weight of the entropy bonus, or its first value"""
    learn_temperature: bool = True
    """tune that weight to hold the entropy at its target"""
    entropy: Annotated[float, Field(ge=-5, le=0.6)] = 0.2
    """the target for each action, in nats; uniform actions have 0.69"""


class SkillSettings(SacSettings):
    """the SAC loop that trains skills"""

    episodes: Count = 40
    """episodes a round"""
    updates_per_step: Annotated[float, Field(gt=0, le=100)] = 0.025
    """SAC updates for each environment step"""
    shaping: bool = False
    """shape the reward by the value of standing still; it suits a large blur"""
    replay_steps: Steps = 200_000
    """size of the replay buffer, rounded up to whole rounds"""
    importance_clip: Annotated[float, Field(ge=1, le=1e6)] = 1
    """limit on the importance weights of DADS's dynamics loss; 1 uses none"""
    stop_after: Annotated[int, Field(ge=0)] = 300
    """rounds of warm-up, in which it never stops"""
    stop_window: Annotated[int, Field(ge=2)] = 100
    """rounds in each of the two windows of coverage that the stop compares"""
    stop_tolerance: Annotated[float, Field(ge=0)] = 0
    """stop when coverage grows by under this share of its gain so far; 0 never stops"""


class MamlSettings(Group):
    """MAML"""

    tasks: Count = 20
    """tasks an iteration"""
    episodes: Annotated[int, Field(ge=2, le=10_000)] = 20
    """episodes an inner step, in training and when adapting"""
    outer_episodes: Annotated[int, Field(ge=2, le=10_000)] = 10
    """post-update episodes a task"""
    inner_steps: Annotated[int, Field(ge=1, le=100)] = 1
    """inner steps in training"""
    inner_rate: Positive = 0.01
    """step size of an inner step"""
    first_order: bool = False
    """leave out the derivative through the inner steps"""
    max_kl: Positive = 0.01
    """trust region of the outer step"""
    curvature_share: Fraction = 0.1
    """share of the steps that conjugate gradients use"""
    extra_steps: Annotated[int, Field(ge=0)] = 0
    """further gradient steps when adapting, of 1/4, 1/8, ... the inner rate; 2 with --tasks"""
    adapt_kl: Positive = 0.1
    """trust region of the updates that follow the gradient steps when adapting"""
    width: Width = 64
    """units in each of two hidden layers"""
    noise: Positive = 1.0
    """the policy's first standard deviation, as a share of half the action range"""
    discount: Fraction = 0.99
    """discount per step"""
    trace_decay: Annotated[float, Field(ge=0, le=1)] = 0.9
    """lambda of generalised advantage estimation"""
    stop_window: Annotated[int, Field(ge=2)] = 50
    """iterations in each of the two windows that the stop compares"""
    stop_tolerance: Annotated[float, Field(ge=0)] = 0.05
    """stop when the windows differ by under this share of the gain so far; 0 never stops"""


class PpoSettings(Group):
    """the PPO loop that trains one policy for all tasks, in slow discovery and in infer"""

    steps_per_action: Annotated[int, Field(ge=1, le=10**7)] = 3200
    """environment steps a round for each actuator, rounded up to whole episodes"""
    legs: Annotated[int, Field(ge=1, le=100)] = 5
    """equal parts of an episode, between which the task may change"""
    change: Annotated[float, Field(ge=0, le=1)] = 0.5
    """chance that it does"""
    width: Width = 128
    """units in each of two hidden layers"""
    noise: Annotated[float, Field(gt=0, le=2)] | None = None
    """standard deviation of the actions, as a share of half their range; unset, measured"""
    batches: Annotated[int, Field(ge=1, le=1000)] = 16
    """updates in one pass over a round"""
    epochs: Annotated[int, Field(ge=1, le=100)] = 3
    """passes over each round"""
    kl: Positive = 0.03
    """how far a round should move the policy; the step size follows from it"""
    discount: Annotated[float, Field(gt=0, lt=1)] = 0.98
    """discount per step"""
    trace_decay: Annotated[float, Field(ge=0, le=1)] = 0.8
    """lambda of generalised advantage estimation"""


class SlowSettings(Group):
    """the tasks that slow discovery invents"""

    focus: Annotated[float, Field(ge=0, le=10)] = 2.0
    """how strongly tasks favour slow observations; 0 treats all alike"""
    control: bool = True
    """favour the observations that the skills prove able to move"""
    refit: bool = True
    """let the ranges of goals and speeds grow with the skills"""
    effort: Annotated[float, Field(ge=0)] = 0.3
    """cost of the mean squared action, in random steps"""
    poise: Annotated[float, Field(ge=0)] = 0.02
    """cost, while travelling, of each random step between the posture and the starting one"""


class InferSettings(Group):
    """the infer meta-learner"""

    calm: Fraction = 0.4
    """the share of PPO's noise and KL target that meta-training fades to"""
    fade: Positive = 30
    """rounds in which it gets halfway there"""
    repertoire: Count = 512
    """recent episodes from which it keeps sample steps"""
    breeding: Annotated[float, Field(ge=0, le=10)] = 0.7
    """steps that breed a small body's reflexes, for each step of PPO"""
    model_episodes: Annotated[int, Field(ge=0)] = 8
    """episodes for which it follows a reward model that fits"""
    patience: Annotated[int, Field(ge=0)] = 6
    """rehearsals or routes in a row that may fail in a real episode; 0 tries neither"""
    search_episodes: Annotated[int, Field(ge=1)] = 30
    """episodes after which it stops choosing among tasks, and fine-tunes the policy"""
    tuning_episodes: Annotated[int, Field(ge=2, le=1000)] = 5
    """episodes a fine-tuning step"""
    tuning_kl: Positive = 0.05
    """trust region of that step"""


class PearlSettings(SacSettings):
    """PEARL"""

    width: Width = 128
    """units in each hidden layer of the actor and the critics"""
    batch: Count = 8
    """transitions a task in an update"""
    discount: Annotated[float, Field(gt=0, lt=1)] = 0.95
    """discount per step"""
    entropy: Annotated[float, Field(ge=-5, le=0.6)] = -1
    """the target for each action, in nats; uniform actions have 0.69"""
    tasks: Annotated[int, Field(ge=1, le=1000)] = 32
    """tasks an update"""
    context: Annotated[int, Field(ge=2, le=10_000)] = 32
    """steps from which an update infers each task"""
    latent: Annotated[int, Field(ge=1, le=100)] = 5
    """dimensions of the latent task"""
    encoder_width: Width = 64
    """units in each hidden layer of the encoder"""
    encoder_learning_rate: Positive = 2e-3
    """Adam's step size for the encoder"""
    kl_weight: Annotated[float, Field(ge=0)] = 1e-3
    """weight of the divergence from the prior, which is summed over the tasks"""
    decoding: Annotated[float, Field(ge=0)] = 10
    """weight of the encoder's loss for naming the task; 0 leaves it to the critics"""
    shaping: bool = True
    """shape the reward by the value of standing still"""
    trials: Annotated[int, Field(ge=1, le=1000)] = 24
    """tasks a round, each tried for three episodes"""
    updates_per_step: Annotated[float, Field(gt=0, le=100)] = 0.05
    """updates for each environment step"""
    replay_steps: Steps = 600_000
    """size of the replay buffer, rounded up to whole rounds"""
    recent: Count = 500
    """latest trials from which contexts are drawn"""
    average: Count = 6
    """rounds over which the weights of the actor and the encoder are averaged"""
    reuse: bool = True
    """start the buffer with discovery's experience"""


class MetraSettings(Group):
    """METRA's learned space"""

    dimensions: Annotated[int, Field(ge=1, le=100)] = 2
    """of the space, and so of a skill"""
    width: Width = 128
    """units in each of two hidden layers"""
    learning_rate: Positive = 3e-4
    """Adam's step size"""


class DadsSettings(Group):
    """the skill dynamics of dads, off-dads and sumr"""

    dimensions: Annotated[int, Field(ge=1, le=100)] = 2
    """of a continuous skill, which is uniform on [-1, 1] in each"""
    discrete: Annotated[int, Field(ge=2, le=1000)] | None = None
    """use this many discrete skills instead"""
    rivals: Annotated[int, Field(ge=1, le=1000)] = 16
    """continuous skills that the reward compares a step with"""
    fan: Annotated[float, Field(ge=0, le=100)] = 0
    """weight of a prior that the skills fan out evenly from standing still; 0 has none"""
    components: Annotated[int, Field(ge=1, le=32)] = 4
    """Gaussians in the mixture"""
    width: Width = 64
    """units in each of two hidden layers"""
    learning_rate: Positive = 3e-4
    """Adam's step size"""
    update_every: Count = 1
    """SAC updates for each update of the dynamics"""
    tasks: Literal["dynamics", "discriminator"] = "dynamics"
    """what pays the tasks: DADS's own reward, or a discriminator fitted to its skills"""


class SnapshotSettings(Group):
    """the record of where DADS's skills go as they train"""

    count: Annotated[int, Field(ge=1, le=50)] = 10
    """snapshots, spread over the training"""
    skills: Annotated[int, Field(ge=2, le=500)] = 50
    """fixed draws from the prior, each run once in a snapshot"""


class SumrSettings(Group):
    """the goals that sumr takes from the snapshots"""

    last_only: bool = False
    """use the last snapshot alone"""
    tasks: Annotated[int, Field(ge=2)] | Literal["auto"] | None = None
    """keep this many, far apart; auto keeps those that can be told apart; unset, all"""
    on_the_way: bool = False
    """put each task part of the way from the goals' median to one of them; on for ant"""


# The groups of settings that each method reads.
GROUPS = {
    "slow": ("slow", "ppo"),
    "diayn": ("discriminator", "skills"),
    "random": ("discriminator", "skills"),
    "metra": ("metra", "skills"),
    "dads": ("dads", "snapshots", "skills", "discriminator"),
    "off-dads": ("dads", "snapshots", "skills", "discriminator"),
    "sumr": ("sumr", "dads", "snapshots", "skills"),
    "infer": ("infer", "ppo"),
    "maml": ("maml",),
    "pearl": ("pearl",),
}


class Settings(Group):
    """training"""

    env: str
    """point, cheetah, ant, a Gymnasium id, FILE.py:FACTORY or ROBOT.xml"""
    discover: (
        Literal["slow", "metra", "diayn", "random", "dads", "off-dads", "sumr"] | Own | None
    ) = None
    """how to invent tasks, or FILE.py:NAME; unset, slow (diayn with --preset paper)"""
    tasks: str | None = None
    """meta-train on this hand-designed family instead, such as goal, velocity:3 or FILE.py:NAME"""
    meta: Literal["infer", "maml", "pearl"] | Own
    """or FILE.py:NAME; unset, infer after slow, metra and your own, pearl after DADS, else maml"""
    features: tuple[str, ...] = ()
    """names of the observations that discovery sees; unset, all"""
    preset: Literal["smoke", "standard", "paper"] = "standard"
    """budgets and sizes: smoke takes seconds, standard minutes, paper has the published ones"""
    seed: Seed = 0
    """seed of the run"""
    discovery_seed: Seed | None = None
    """seed of discovery alone; unset, the run's"""
    discovery_steps: Steps
    """environment steps for discovery; unset, the preset's"""
    meta_steps: Steps
    """environment steps for meta-training; unset, the preset's"""
    sim: SimSettings = SimSettings()
    slow: SlowSettings = SlowSettings()
    ppo: PpoSettings = PpoSettings()
    infer: InferSettings = InferSettings()
    metra: MetraSettings = MetraSettings()
    dads: DadsSettings = DadsSettings()
    snapshots: SnapshotSettings = SnapshotSettings()
    sumr: SumrSettings = SumrSettings()
    discriminator: DiscriminatorSettings = DiscriminatorSettings()
    skills: SkillSettings = SkillSettings()
    maml: MamlSettings = MamlSettings()
    pearl: PearlSettings = PearlSettings()

    @model_validator(mode="after")
    def _has_one_source_of_tasks(self) -> Self:
        if (self.discover is None) == (self.tasks is None):
            raise UmrlError("training needs one source of tasks; give --discover or --tasks")
        if self.tasks is not None and self.features:
            raise UmrlError("--features restricts discovery, which --tasks skips; drop one")
        if self.discover == "sumr" and self.dads.tasks != "dynamics":
            raise UmrlError("sumr's tasks are goals; drop dads.tasks, or use --discover off-dads")
        return self

    @property
    def method(self) -> str:
        return f"{self.discover or self.tasks}+{self.meta}"

    @property
    def idle_groups(self) -> set[str]:
        """Those that its methods never read."""
        every = {group for groups in GROUPS.values() for group in groups}
        return every - {*GROUPS.get(str(self.discover), ()), *GROUPS.get(self.meta, ())}


class AdaptSettings(Group):
    """adaptation"""

    episodes: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    """episodes to learn from; unset, 5 for infer, 3 for pearl and 100 for maml"""
    seed: Seed = 0
    """seed of the exploration and of the resets"""


class EvaluationSettings(Group):
    """evaluation"""

    count: Annotated[int, Field(ge=2, le=1000)] = 20
    """number of test tasks"""
    episodes: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """adaptation episodes a task; unset, 20 for infer, 8 for pearl and 400 for maml"""
    seed: Seed = 0
    """seed of the test tasks, apart from training's"""
    sac: bool = False
    """add the slow control, SAC from scratch"""


class VideoSettings(Group):
    """video"""

    episodes: Annotated[int, Field(ge=1, le=100)] | None = None
    """one after another; unset, 4 skills of a run, or 1 episode of a policy"""
    seed: Seed = 0
    """seed of the skills and of the resets"""
