"""The incident report."""

from typing import Literal

from msgspec import Struct

from ctxdoctor.model.diagnosis import Diagnosis
from ctxdoctor.model.session import Session
from ctxdoctor.reporters.report.markdown import escaped


class ReportOptions(Struct, frozen=True):
    charts: Literal["png", "svg", "none"] = "png"


USUAL = ReportOptions()


def report_files(session: Session, diagnosis: Diagnosis, options: ReportOptions = USUAL) -> dict[str, bytes]:
    """Each file's name and content."""
    root = diagnosis.root_cause
    blocks = [f"# {escaped(root.title if root else diagnosis.state.capitalize())}", escaped(diagnosis.verdict)]
    blocks += [f"- {finding.code}: {escaped(finding.summary)}" for finding in diagnosis.findings]
    return {"report.md": ("\n\n".join(blocks) + "\n").encode()}
