"""The settings that `compare` adds to those of training."""

from typing import Annotated

from pydantic import ConfigDict, Field

from umrl.settings import Count, Group, Positive, Seed, Steps, Width

Episodes = Annotated[int, Field(ge=1, le=100_000)]


class VimeSettings(Group):
    """the vime baseline, whose policy is like MAML's"""

    episodes: Annotated[int, Field(ge=2, le=10_000)] = 50
    """episodes a round"""
    max_kl: Positive = 0.01
    """trust region of a round's step"""
    width: Width = 32
    """units in the dynamics model's hidden layer"""
    samples: Annotated[int, Field(ge=1, le=100)] = 10
    """draws of its weights in an expectation"""
    prior: Positive = 0.5
    """standard deviation of a weight, in the prior and at first"""
    prior_weight: Annotated[float, Field(ge=0)] = 0.2
    """weight of the divergence from the prior, against a batch's log-likelihood"""
    likelihood: Positive = 5
    """standard deviation of the standardised next observation"""
    updates: Count = 500
    """of the model, a round"""
    batch: Count = 10
    """transitions an update"""
    learning_rate: Positive = 1e-3
    """Adam's step size"""
    replay_steps: Steps = 100_000
    """size of the replay buffer, rounded up to whole rounds"""


class ExamSettings(Group):
    """the test that every method and seed takes"""

    tasks: str | None = None
    """a family such as goal:15 or FILE.py:NAME, or env; unset, the environment's first"""
    count: Annotated[int, Field(ge=2, le=1000)] = 20
    """number of test tasks"""
    episodes: Episodes = 400
    """adaptation episodes a task"""
    seed: Seed = 0
    """seed of the test tasks, apart from training's"""
    target: float | None = None
    """the return to count episodes to; unset, the median of the methods' last returns"""
    checkpoints: bool = False
    """also test the learners that were kept along meta-training"""


class Variant(Group):
    """A method under a name of its own. Its other keys are settings for it alone."""

    model_config = ConfigDict(extra="allow")

    name: Annotated[str, Field(min_length=1)]
    method: str
    episodes: Episodes | None = None


class CompareSettings(Group):
    """the comparison"""

    methods: tuple[str, ...] = ()
    """DISCOVER+META, FAMILY+META, DISCOVER, vime, best-skill, scratch, sac or zero"""
    variants: tuple[Variant, ...] = ()
    seeds: Annotated[int, Field(ge=1, le=1000)] = 3
    """training seeds, counted up from --seed"""
    cores: Annotated[int, Field(ge=1, le=1024)] = 1
    """for each job; as many jobs run at once as there are cores for"""
    gpus: Annotated[float, Field(ge=0, le=1)] = 0
    """share of a GPU for each job; 0 keeps to the CPU"""
    ray: str | None = None
    """HOST:PORT of a Ray cluster to run the jobs on, or auto"""
    test: ExamSettings = ExamSettings()
    vime: VimeSettings = VimeSettings()
