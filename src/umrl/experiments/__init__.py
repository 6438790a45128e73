"""Wires the stages together: training, adaptation and evaluation."""
