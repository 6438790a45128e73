"""Reinforcement-learning parts, each written once. None knows a method."""
