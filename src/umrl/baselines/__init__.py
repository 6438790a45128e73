"""Learners to compare with. They adapt through the same interface as the meta-learned ones."""
