"""What every layer uses: the cache, logs, text, records and the host's commands."""
