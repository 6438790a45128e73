"""Tasks from a discriminator that is never trained (Gupta et al., 2018, section 3.2)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from umrl.discovery.coverage import Grid, coverage, fit_grid
from umrl.discovery.discriminator import Discriminator, make_network
from umrl.envs.rollout import Env, random_episodes, tally
from umrl.interfaces import Discovered, Episodes, Metrics
from umrl.rl.networks import Mlp, Normalizer, fit_normalizer
from umrl.settings import DiscriminatorSettings
from umrl.spec import EnvSpec


class RandomState(NamedTuple):
    network: Mlp
    normalizer: Normalizer
    experience: Episodes
    grid: Grid


@dataclass(frozen=True)
class RandomDiscovery:
    """One round of random actions, which only sets the scale of the network's inputs."""

    spec: EnvSpec
    features: tuple[int, ...]
    settings: DiscriminatorSettings
    episodes: int

    def init(self, rng: np.random.Generator) -> RandomState:
        return RandomState(
            make_network(rng, self.features, self.settings),
            Normalizer.identity(self.spec.obs_size),
            Episodes.blank(self.spec, self.episodes),
            Grid.blank(),
        )

    def advance(
        self, state: RandomState, env: Env, index: int, rng: np.random.Generator
    ) -> tuple[RandomState, Metrics]:
        episodes = random_episodes(env, self.episodes, rng)._replace(extras={})
        grid = fit_grid(episodes, self.features)
        state = RandomState(state.network, fit_normalizer(episodes), episodes, grid)
        return state, tally(episodes) | coverage(grid, episodes)

    def converged(self, history: list[Metrics]) -> bool:
        return bool(history)

    def discovered(self, state: RandomState) -> Discovered:
        tasks = Discriminator(state.network, state.normalizer, self.features)
        return Discovered(tasks, experience=state.experience, plane=state.grid.plane)
