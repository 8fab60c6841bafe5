"""Building and pushing images."""
