"""The types that every layer shares: typed, immutable, and free of I/O."""
