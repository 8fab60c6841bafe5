"""An episode's life: its scenario, its tools and its outcome."""

from tribranch.base.command import CommandResult
from tribranch.episode.custom_runner import BaseRunner
from tribranch.episode.episode import Episode, current_episode
from tribranch.episode.outcome import Outcome

__all__ = ["BaseRunner", "CommandResult", "Episode", "Outcome", "current_episode"]
