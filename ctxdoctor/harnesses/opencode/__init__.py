"""OpenCode 1.x and 2.x."""

from ctxdoctor.harnesses.harness import Harness
from ctxdoctor.harnesses.opencode.machine import configured, is_side_file, places
from ctxdoctor.harnesses.opencode.policy import POLICIES
from ctxdoctor.harnesses.opencode.reader import claims, read

HARNESS = Harness("opencode", POLICIES, claims, read, places, is_side_file, configured)
