"""The page of a bisection as one file."""

import base64
import hashlib

from markupsafe import Markup
from sqlmodel import Session

from api.pages.bisection import chart_data, page_values
from api.pages.templating import ROOT, render
from bisector.report import assemble
from bisector.report.schemas import Report
from bisector.store import results
from bisector.store.tables import BisectionRow

_CHARTS_IN_A_FILE = 8


def standalone(session: Session, row: BisectionRow) -> str:
    """One file that needs no server: scripts, styles, figures and the charts of the first few metrics are inside."""
    values = page_values(session, row, None)
    report: Report = values["report"]
    for metric in report.metrics[:_CHARTS_IN_A_FILE]:
        values["charts"][metric] = chart_data(assemble.report(session, row, metric))
    values["uncharted"] = [metric for metric in report.metrics if metric not in values["charts"]]
    report.metrics = [metric for metric in report.metrics if metric in values["charts"]]
    values["pictures"] = {
        side.release: [
            f"data:{figure.media_type};base64,{base64.b64encode(figure.content).decode()}"
            for figure in results.figures(session, results.finished_trial(session, row.id, side.trial.id))
        ]
        for side in report.sides
    }
    script, style = (
        "\n".join((ROOT / "static" / name).read_text() for name in names)
        for names in (("vendor/uPlot.iife.min.js", "charts.js"), ("vendor/uPlot.min.css", "style.css"))
    )
    hashes = [base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (script, style)]
    policy = "default-src 'none'; img-src data:; script-src 'sha256-{}'; style-src 'sha256-{}'".format(*hashes)
    inline = {"script": Markup(script), "style": Markup(style), "policy": policy, "offline": True}
    return render("standalone.html", **values, **inline)
