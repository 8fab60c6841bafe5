"""A run: a directory of episodes, which can be resumed, graded again and summed up."""
