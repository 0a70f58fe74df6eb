"""Session + policy -> one row per request; and the same steps again under other rules."""
