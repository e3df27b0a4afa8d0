"""Templates, with everything escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from starlette.requests import Request
from starlette.responses import HTMLResponse

from api.context import csrf_token
from api.pages import wording
from bisector.report import formatting
from bisector.report.schemas import Watch
from bisector.report.words.text import duration
from bisector.verdict import Text

ROOT = Path(__file__).parent.parent


@pass_context
def _worded(context: Context, message: Text | str) -> str:
    """A file has no form, so it keeps the terminal's words."""
    if context["offline"]:
        return str(message)
    caller = context.get("caller")
    return wording.linked(message, context.get("rerun_form"), caller is None or caller.may("network"))


@pass_context
def _for_a_watch(context: Context, message: str, watch: Watch, may_change: bool) -> str:
    """Its advice opens the watch's own dialog."""
    form = f"/watches/{watch.id}" if may_change else None
    return wording.linked(message, form, context["caller"].may("network"), wording.FIXED_IN_A_WATCH)


_templates = Environment(
    loader=FileSystemLoader(ROOT / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "duration": duration,
    "size": formatting.size,
    "status_words": formatting.status_words,
    "readable": formatting.readable_log,
    "worded": _worded,
    "for_a_watch": _for_a_watch,
    "plainly": wording.plain,
    "headline": wording.headline,
}
_templates.globals |= {
    "signs": formatting.SIGNS,
    "release_rows": formatting.release_rows,
    "labels": wording.LABELS,
    "anonymous": False,
    "offline": False,
}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(**values)


def page(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    caller = getattr(request.state, "caller", None)
    values |= {"path": request.url.path, "csrf": csrf_token(request), "caller": caller}
    # So that Back, after logging out, shows nothing.
    return HTMLResponse(render(template, **values), status, {"Cache-Control": "no-store"})
