"""The findings, each under the one that led to it."""

from collections.abc import Sequence

from ctxdoctor.model.diagnosis import Diagnosis
from ctxdoctor.model.findings import Finding
from ctxdoctor.model.wording import counted
from ctxdoctor.reporters.privacy import masked_id
from ctxdoctor.reporters.report.blocks import Block, Bullet, Bullets, bullets, code, line, paragraph, strong

MOST_SUBAGENTS = 5
RANKS = {"error": "Also", "warning": "Warning", "note": "Note"}


def chain(diagnosis: Diagnosis) -> list[Block]:
    findings, root = diagnosis.findings, diagnosis.root_cause

    def bullet(finding: Finding) -> Bullet:
        rank = "Root cause" if finding is root else "Led to" if finding.caused_by else RANKS[finding.severity]
        unsure = " (inferred)" * (finding.certainty == "inferred")
        text = line(strong(rank), " ", code(finding.code), f"{unsure}: {finding.summary}")
        return Bullet(text, tuple(bullet(other) for other in findings if other.caused_by == finding.code))

    roots = tuple(bullet(finding) for finding in findings if not finding.caused_by)
    return [*([Bullets(roots)] if roots else []), *paragraph(" ".join(diagnosis.asides))]


def subagents(children: Sequence[Diagnosis]) -> list[Block]:
    troubled = [child for child in children if child.status != "fine"]
    lines = [
        line(
            "Subagent ",
            code(masked_id(child.timeline.header.id, child.timeline.header.path)),
            f" {child.status.replace('at-risk', 'is at risk')}. {child.verdict}",
        )
        for child in troubled[:MOST_SUBAGENTS]
    ]
    if more := troubled[MOST_SUBAGENTS:]:
        lines.append(line(f"{counted(len(more), 'more subagent')} had context trouble."))
    return bullets(lines)
