"""Discovery methods: an environment in, `Discovered` out."""
