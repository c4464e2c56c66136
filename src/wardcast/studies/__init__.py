"""The protocols of the three studies, run on a workspace's own observations."""
