"""Runs plans on the GPU and holds them against the reference. `session` calls the other files in turn."""
