"""The OpenViking gateway: a proxy that compacts on its clients' behalf, and logs one row of numbers per request."""

from ctxdoctor.harnesses.harness import Harness
from ctxdoctor.harnesses.openviking import config, reader, rows
from ctxdoctor.harnesses.openviking.policy import OpenViking

HARNESS = Harness(
    name=OpenViking.name,
    policies=(OpenViking,),
    claims=rows.claims,
    read=reader.read,
    places=config.places,
    is_side_file=config.is_side_file,
    configured=config.configured,
)
