"""Findings + the policy's knobs -> a fix that passes the what-if, and a way to save the session."""
