"""Many sessions at once: diagnosed in parallel, cached, and summed up."""
