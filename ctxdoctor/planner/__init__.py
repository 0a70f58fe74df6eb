"""What a compaction keeps: pure functions of a history."""
