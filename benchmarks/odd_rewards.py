"""Rewards for ant that are unlike the tasks it invents, and goals for Gymnasium's other bodies."""

import jax.numpy as jnp
import numpy as np

from umrl.tasks.designed import CONTROL_PERIOD, Designed


class Odd(Designed):
    axes = ("final x", "final y")

    def sample(self, rng, count):
        """One by one, so that the few tasks of a slow control are the first of the many."""
        return np.float32([self.draw(rng) for _ in range(count)])

    def label(self, task, episodes):
        rewards = self.reward(task, episodes.obs, episodes.next_obs)
        rewards -= 0.005 * (episodes.actions**2).sum(-1)
        return rewards, jnp.zeros(rewards.shape, bool)

    def outcome(self, episodes):
        return episodes.path[..., -1, :2]


class Height(Odd):
    """Hold the torso between 0.4 m, nearly on the ground, and 0.7 m, on tiptoe."""

    def draw(self, rng):
        return [rng.uniform(0.4, 0.7)]

    def reward(self, task, obs, next_obs):
        return -jnp.abs(next_obs[..., 2] - task[0])


class Facing(Odd):
    """Face any heading."""

    def draw(self, rng):
        return [rng.uniform(-np.pi, np.pi)]

    def reward(self, task, obs, next_obs):
        w, x, y, z = jnp.moveaxis(next_obs[..., 3:7], -1, 0)
        return jnp.cos(jnp.arctan2(2 * (w * z + x * y), 1 - 2 * (y**2 + z**2)) - task[0])


class Joint(Odd):
    """Hold any one joint anywhere in its range."""

    def draw(self, rng):
        joint = rng.integers(8)
        centre = [0, 50, 0, -50, 0, -50, 0, 50][joint]
        return [joint, np.radians(centre + rng.uniform(-1, 1) * (20 if centre else 30))]

    def reward(self, task, obs, next_obs):
        return -jnp.abs(next_obs[..., 7 + task[0].astype(int)] - task[1])


class Circle(Odd):
    """Go round the origin at 1 m/s, either way, on a radius of 1.5 to 3 m."""

    def draw(self, rng):
        return [rng.uniform(1.5, 3), rng.choice([-1, 1])]

    def reward(self, task, obs, next_obs):
        (x, y), (vx, vy) = (
            jnp.moveaxis(values[..., :2], -1, 0)
            for values in (next_obs, (next_obs - obs) / CONTROL_PERIOD)
        )
        radius = jnp.hypot(x, y)
        along = task[1] * (x * vy - y * vx) / (radius + 1e-6)
        return -jnp.abs(radius - task[0]) - jnp.abs(along - 1)


class Sparse(Odd):
    """Pays 1 within 1 m of a goal that is 1.5 to 3 m away, and nothing elsewhere."""

    def draw(self, rng):
        angle = rng.uniform(0, 2 * np.pi)
        return rng.uniform(1.5, 3) * np.array([np.cos(angle), np.sin(angle)])

    def reward(self, task, obs, next_obs):
        return 1.0 * (jnp.linalg.norm(next_obs[..., :2] - task, axis=-1) < 1)


class Cart(Odd):
    """Bring a pendulum's cart to a goal within 0.6 m, for as long as the pole stays up."""

    def draw(self, rng):
        return [rng.uniform(-0.6, 0.6)]

    def reward(self, task, obs, next_obs):
        return jnp.exp(-(((next_obs[..., 0] - task[0]) / 0.25) ** 2))


class Pace(Odd):
    """Keep Walker2d at a speed within 2 m/s, forwards or back, for as long as it stays up."""

    def draw(self, rng):
        return [rng.uniform(-2, 2)]

    def reward(self, task, obs, next_obs):
        return jnp.exp(-(((next_obs[..., 8] - task[0]) / 0.5) ** 2))


class Fingertip(Odd):
    """Bring Pusher's fingertip to a goal above its table."""

    def draw(self, rng):
        return rng.uniform([0.3, -0.9, -0.25], [0.7, -0.1, 0.2])

    def reward(self, task, obs, next_obs):
        return -jnp.linalg.norm(next_obs[..., 14:17] - task, axis=-1)


ODD = {
    "height": Height(),
    "heading": Facing(),
    "joint": Joint(),
    "circle": Circle(),
    "sparse goal": Sparse(),
}
