"""Post-mortems of coding-agent sessions that ran out of context."""
