"""A reward for arm.xml, trained with --sim.sites tip."""

from math import dist


def touch(obs, action, next_obs):
    tip = next_obs["tip_x"], next_obs["tip_y"], next_obs["tip_z"]
    return -dist(tip, (0.25, 0.3, 0.45))
