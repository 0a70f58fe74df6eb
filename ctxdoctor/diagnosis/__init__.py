"""The whole flow for one session: find it, read it, replay it, judge it and prescribe for it."""
