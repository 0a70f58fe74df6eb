"""The charts of an incident report, by name."""

from typing import TYPE_CHECKING

from ctxdoctor.model.diagnosis import Diagnosis
from ctxdoctor.reporters.charts.budgets import budget_chart
from ctxdoctor.reporters.charts.contents import contents_chart
from ctxdoctor.reporters.charts.gauge import gauge_chart
from ctxdoctor.reporters.charts.prompts import prompts_chart
from ctxdoctor.reporters.charts.style import ImageFormat, house_style, image
from ctxdoctor.reporters.charts.whatif import whatif_chart
from ctxdoctor.reporters.report.blocks import Picture
from ctxdoctor.reporters.report.pictures import protection_matters

if TYPE_CHECKING:  # the charts package must be the first to load matplotlib
    from matplotlib.figure import Figure


def chart_image(picture: Picture, diagnosis: Diagnosis, kind: ImageFormat) -> bytes:
    with house_style():
        return image(chart(picture, diagnosis), kind)


def chart(picture: Picture, diagnosis: Diagnosis) -> "Figure":
    timeline, title = diagnosis.timeline, picture.title
    match picture.name:
        case "prompts":
            return prompts_chart(timeline, title)
        case "budget":
            return budget_chart(timeline, title)
        case "contents":
            return contents_chart(timeline, title, by_protection=protection_matters(diagnosis))
        case "gauge":
            return gauge_chart(timeline, title)
        case "what-if":
            assert diagnosis.prescription and diagnosis.prescription.proof
            return whatif_chart(timeline, diagnosis.prescription.proof, title)
