"""The incident report: prepared as plain data, then rendered as Markdown with its charts or as one HTML file."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from ctxdoctor.model.diagnosis import Diagnosis
from ctxdoctor.model.session import Session
from ctxdoctor.reporters.report.blocks import Report
from ctxdoctor.reporters.report.markdown import escaped, fenced, inline
from ctxdoctor.reporters.report.options import ReportOptions
from ctxdoctor.reporters.report.outline import prepare
from ctxdoctor.reporters.text import plain

__all__ = ["ReportOptions", "report_files"]

USUAL = ReportOptions()
MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}

_TEMPLATES = Environment(
    loader=PackageLoader(__name__),
    autoescape=lambda name: name == "report.html.j2",
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(escaped=escaped, fenced=fenced, inline=inline, plain=plain)


def report_files(session: Session, diagnosis: Diagnosis, options: ReportOptions = USUAL) -> dict[str, bytes]:
    """Each file's name and content, the report itself first."""
    report, kind = prepare(session, diagnosis, options), options.charts
    images: dict[str, bytes] = {}
    if kind != "none" and report.pictures:
        from ctxdoctor.reporters.report.drawing import chart_image

        images = {picture.name: chart_image(picture, diagnosis, kind) for picture in report.pictures}
    if options.style == "html":
        sources = {name: f"data:{MEDIA_TYPES[kind]};base64,{b64encode(data).decode()}" for name, data in images.items()}
        return {"report.html": _rendered("report.html.j2", report, sources)}
    sources = {name: f"{name}.{kind}" for name in images}
    files = {sources[name]: data for name, data in images.items()}
    return {"report.md": _rendered("report.md.j2", report, sources), **files}


def _rendered(template: str, report: Report, sources: dict[str, str]) -> bytes:
    return _TEMPLATES.get_template(template).render(report=report, sources=sources).encode()
