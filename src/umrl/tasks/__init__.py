"""Task families: they sample tasks and label episodes."""
