"""A provider's error text, reduced to its kind and numbers."""

from ctxdoctor.refusals.decoder import decode

__all__ = ["decode"]
