"""Asking a stored question again, with changes."""

from typing import Any

from sqlmodel import Session

from api import admission
from api.context import Service
from api.pages.excerpts import excerpt
from bisector import codec
from bisector.errors import ForbiddenError, InputError
from bisector.report.questions import stored_options
from bisector.repro.intake import Question
from bisector.spec import Options, Spec, parse
from bisector.store import bisections, repros
from bisector.store.tables import BisectionRow, WatchRow
from bisector.store.tokens import Caller


def earlier_options(session: Session, row: BisectionRow | WatchRow) -> dict[str, Any]:
    """Without the requirements that came from the repro: as options, they would override those of an edited one."""
    spec = codec.decode(Spec, row.spec)
    if (typed := spec.typed_requirements) is None:
        declared = excerpt(session, row.repro_digest).requirements
        typed = tuple(line for line in spec.requirements if line not in declared)
    return stored_options(spec) | {"with": typed}


def changed_options(session: Session, caller: Caller, row: BisectionRow | WatchRow, changes: dict[str, Any]) -> Options:
    """None restores an option's default, and keeps a variable's value."""
    spec = codec.decode(Spec, row.spec)
    values = earlier_options(session, row) | ({"gpus": 0} if changes.get("device") == "cpu" else {}) | changes
    for lock in ("good_lock", "bad_lock"):
        if lock in changes and f"{lock}_includes" not in changes:
            values.pop(f"{lock}_includes", None)
    variables = values.get("env") if "env" in changes else dict.fromkeys(spec.env)
    if isinstance(variables, dict):
        kept = {name: spec.env[name] for name, value in variables.items() if value is None and name in spec.env}
        # They may be secrets, which another script or other requirements could print.
        if kept and not caller.may_change(row.owner):
            problem = f"Only the token that made this, or an admin, may keep the value of {min(kept)}. Give your own."
            raise ForbiddenError(problem, "env")
        values["env"] = variables | kept
    return parse(Options, {name: value for name, value in values.items() if value is not None})


def with_changes(
    service: Service, caller: Caller, row: BisectionRow | WatchRow, changes: dict[str, Any], *, watching: bool
) -> Question:
    command = codec.decode(Spec, row.spec).command
    if changes.get("command", command) != command:
        raise InputError("The command is part of the repro. Submit the repro again to change it.", "command")
    with service.db.transaction() as session:
        options, repro = changed_options(session, caller, row, changes), repros.load(session, row.repro_digest)
    return admission.admit(repro, options, caller, service.db, service.index, watching=watching)


def asked_again(
    service: Service, caller: Caller, bisection_id: str, changes: dict[str, Any], *, watching: bool = False
) -> Question:
    with service.db.transaction() as session:
        row = bisections.get(session, bisection_id)
    return with_changes(service, caller, row, changes, watching=watching)
