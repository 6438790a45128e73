"""Meta-learners: an environment and `Discovered` in, a `Learner` out."""
