"""A point that also sees a passer-by, who is slower than it and cannot be moved."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class PasserBy(gymnasium.Env):
    """Its own reward is minus the distance to one fixed goal."""

    observation_space = Box(-np.inf, np.inf, (4,), np.float64)
    action_space = Box(-0.1, 0.1, (2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.obs, self.stride = np.zeros(4), self.np_random.normal(0, 0.01, 2)
        return self.obs, {}

    def step(self, action):
        self.obs = self.obs + np.concatenate([action, self.stride])
        return self.obs, -np.linalg.norm(self.obs[:2] - [0.4, -0.3]), False, False, {}
