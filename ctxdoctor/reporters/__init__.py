"""Results as people and programs read them. No reporter does budget arithmetic."""
