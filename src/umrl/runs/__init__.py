"""The run folder: settings, checkpoints, metrics and the format version."""
