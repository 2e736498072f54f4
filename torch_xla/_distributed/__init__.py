"""Replicas, their groups and their exchanges."""
