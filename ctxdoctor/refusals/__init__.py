"""A provider's error text, reduced to its kind and numbers."""

from ctxdoctor.refusals.decoder import decode, decode_from_provider

__all__ = ["decode", "decode_from_provider"]
