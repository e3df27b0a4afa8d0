"""What the form for a bisection or a watch starts out with."""

from collections.abc import Mapping
from typing import Any

from sqlmodel import Session

from api import admission
from api.pages import excerpts
from api.pages.templating import ROOT
from api.reruns import earlier_options
from bisector import codec
from bisector.report import assemble
from bisector.report.questions import changes_for_the_fix
from bisector.repro import limits, selection
from bisector.repro.imports import PACKAGES
from bisector.settings import Settings
from bisector.spec import LOCK_TEXTS, Spec
from bisector.store import advance
from bisector.store.tables import BisectionRow, WatchRow

_EXAMPLES = (
    ("gan", "A GAN stops converging", {"package": "pytorch-lightning", "good": "1.0.4", "bad": "1.2.10"}),
    ("two_optimizers", "Two optimizers start to raise", {"package": "torch", "good": "1.4.0", "bad": "1.7.1"}),
    (
        "kmeans",
        "Same seed, new clusters",
        {"package": "scikit-learn", "good": "1.1.3", "bad": "1.5.2", "judge": "change"},
    ),
)
# What a link from a message may fill in.
_PROPOSED = ("judge", "dependencies", "device", "bad_if", "stop_after")


def blank(session: Session, settings: Settings) -> dict[str, Any]:
    examples = [
        (title, asked | {"filename": f"{name}.py", "repro": (ROOT / "examples" / f"{name}.txt").read_text()})
        for name, title, asked in _EXAMPLES
    ]
    return {
        "packages": sorted(set(PACKAGES.values())),
        "examples": examples,
        "destinations": list(settings.destinations),
        "data_sets": admission.data_sets(session, settings),
        "folder_rules": {
            "leftOut": sorted(selection.CLUTTER | selection.TRACKER_FOLDERS),
            "weights": selection.WEIGHTS,
            "fileBytes": limits.MAX_FILE_BYTES,
            "totalBytes": limits.MAX_TOTAL_BYTES,
            "files": limits.MAX_FILES,
        },
        "earlier": None,
        "between_locks": False,
        "values": {},
    }


def _stored_values(session: Session, row: BisectionRow | WatchRow) -> dict[str, Any]:
    """Variables and locks may hold secrets, so their text stays on the server."""
    spec = codec.decode(Spec, row.spec)
    values = {name: value for name, value in earlier_options(session, row).items() if name not in LOCK_TEXTS}
    return values | {"env": list(spec.env), "gpus": spec.gpus if spec.gpus > 1 else None}


def for_a_watch(session: Session, settings: Settings, row: WatchRow) -> dict[str, Any]:
    return {
        "values": _stored_values(session, row) | {"repository": row.repository},
        "destinations": list(settings.destinations),
        "data_sets": admission.data_sets(session, settings),
    }


def filled(session: Session, row: BisectionRow, query: Mapping[str, str]) -> dict[str, Any]:
    spec, repro = advance.spec_of(row), excerpts.excerpt(session, row.repro_digest)
    values = _stored_values(session, row) | {"filename": row.name}
    proposed = {name: query[name] for name in _PROPOSED if name in query}
    if query.get("shortcuts") == "off":
        values["shortcuts"] = False
    # A pattern judges a run by itself.
    if "bad_if" in proposed:
        values |= {"judge": None, "metric": None}
    for_the_fix = _for_the_fix(session, row, spec) if "fix" in query else {}
    return {
        "earlier": row,
        "repro": repro,
        "most_editable": excerpts.MOST_CHARACTERS,
        "between_locks": bool(spec.locks) and not for_the_fix,
        "values": values | proposed | for_the_fix,
    }


def _for_the_fix(session: Session, row: BisectionRow, spec: Spec) -> dict[str, Any]:
    found = assemble.summary(session, row)
    if found.since is None or found.since.status != "fixed":
        return {}
    package = found.culprit.package if found.culprit else spec.package
    return changes_for_the_fix(spec, package, found.since)
