"""Adapters for other people's trainers. In each, a fault drops the rollout and never becomes a 0."""
