"""Many sessions at once: diagnosed in parallel, cached, and summed up."""

RARELY = 200_000  # allocations between garbage collections; a log's events hold no cycles
