"""Node's own runner, Jest, Mocha and Vitest."""
