from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from sqlmodel import Session

from api.context import Parts, Reader
from bisector.errors import NotFoundError
from bisector.report import assemble
from bisector.report.schemas import Number, Page, TrialDetail, TrialSummary
from bisector.store import bisections, results
from bisector.store.tables import TrialRow

router = APIRouter(prefix="/bisections/{bisection_id}/trials", tags=["Trials"])


def _trial(session: Session, bisection_id: str, trial_id: int) -> TrialRow:
    return results.finished_trial(session, bisections.get(session, bisection_id).id, trial_id)


@router.get("")
def list_trials(bisection_id: str, service: Parts, _: Reader) -> Page[TrialSummary]:
    """All of them, oldest first."""
    with service.db.transaction() as session:
        return Page(items=assemble.trials(session, bisections.get(session, bisection_id)))


@router.get("/{trial_id}")
def read_trial(bisection_id: str, trial_id: int, service: Parts, _: Reader) -> TrialDetail:
    """With its lock and the commands that repeat it."""
    with service.db.transaction() as session:
        return assemble.trial_detail(session, bisections.get(session, bisection_id), trial_id)


@router.get("/{trial_id}/curves")
def curves(bisection_id: str, trial_id: int, service: Parts, _: Reader) -> dict[str, list[tuple[int, Number]]]:
    """[step, value] by metric. Where the repro gives no steps, its values are counted from 0."""
    with service.db.transaction() as session:
        return results.curves(session, _trial(session, bisection_id, trial_id))


@router.get("/{trial_id}/log", response_class=PlainTextResponse)
def log(bisection_id: str, trial_id: int, service: Parts, _: Reader) -> str:
    """Standard output and error, in the order in which they came."""
    with service.db.transaction() as session:
        return results.log(session, _trial(session, bisection_id, trial_id))


@router.get("/{trial_id}/lock", response_class=PlainTextResponse)
def lock(bisection_id: str, trial_id: int, service: Parts, caller: Reader) -> str:
    """The exact pins, as a requirements file."""
    if text := read_trial(bisection_id, trial_id, service, caller).lock:
        return text
    raise NotFoundError(f"Trial {trial_id} has no lock: it did not resolve, or it ran a mixture of two releases.")


@router.get("/{trial_id}/figures/{number}", response_class=Response)
def figure(bisection_id: str, trial_id: int, number: int, service: Parts, _: Reader) -> Response:
    """By its position in the trial's `figures`, from 0."""
    with service.db.transaction() as session:
        figures = results.figures(session, _trial(session, bisection_id, trial_id))
    if not 0 <= number < len(figures):
        raise NotFoundError(f"Trial {trial_id} has {len(figures)} figures.")
    return Response(figures[number].content, media_type=figures[number].media_type)
