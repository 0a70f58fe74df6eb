"""Our own format: what `scrub` writes, and the way in for a harness that we do not know."""

from ctxdoctor.harnesses.harness import Harness
from ctxdoctor.harnesses.scrubbed.policy import Generic
from ctxdoctor.harnesses.scrubbed.reader import claims, read

HARNESS = Harness(
    "scrubbed", (Generic,), claims, read, places=lambda _: (), is_side_file=lambda _: False, configured=lambda _: ()
)
