"""One folder per harness, and the tools that their readers share."""
