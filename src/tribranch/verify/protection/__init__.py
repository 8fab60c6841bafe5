"""Which files come from the trusted refs, and which are the agent's."""
