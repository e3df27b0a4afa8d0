"""From stored rows to the shapes that people and programs read."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from sqlmodel import Session, col, select

from bisector import codec
from bisector.job import RUNNING
from bisector.locks.secrets import masked
from bisector.metrics.names import better_by_name, is_cost
from bisector.report import questions, reproduce
from bisector.report.comparable import normaliser_of
from bisector.report.doing_now import doing_now
from bisector.report.long_wait import long_wait
from bisector.report.outlook import outlook
from bisector.report.output_diff import output_diff
from bisector.report.release_table import release_table
from bisector.report.schemas import (
    Activity,
    Bisection,
    Curve,
    LongWait,
    Neighbour,
    NodeStatus,
    Report,
    Role,
    TrialDetail,
    TrialSummary,
)
from bisector.report.trial_labels import Labels
from bisector.report.words import stored
from bisector.report.words.headline import headline
from bisector.runs.exact import RunsByCandidate, runs_by_candidate
from bisector.spec import BAD_LOCK, LOCK_TEXTS, Spec
from bisector.store import advance, nodes, results
from bisector.store.database import now
from bisector.store.placement import why_waiting
from bisector.store.results import Entry
from bisector.store.states import ACTIVE, PENDING, BisectionState, TrialState
from bisector.store.tables import BisectionRow, TrialRow
from bisector.trial import Observation, Setup, Trial
from bisector.verdict import Explanation, Progress, Text, Verdict

_MOST_CURVES = 60
_MOST_CURVES_A_RELEASE = 8


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def summary(session: Session, row: BisectionRow) -> Bisection:
    spec, progress = advance.spec_of(row), codec.decode(Progress, row.survey)
    verdict, explanation = advance.verdict_of(row), advance.explanation_of(row)
    verdict = verdict and stored.with_records(verdict)
    culprit = explanation.culprit if explanation else None
    setup = codec.decode(Setup, row.setup or "{}")
    # Nobody needs to avoid such an upgrade, or to wait for a fix.
    passes_as_better = bool(spec.gate and verdict and verdict.only_improves)
    since = explanation.since if explanation and not passes_as_better else None
    if culprit and passes_as_better:
        culprit = replace(culprit, constraint="")
    if since and since.status == "fixed":
        package = culprit.package if culprit else spec.package
        since = replace(
            since, command=questions.command(spec, row.name, questions.changes_for_the_fix(spec, package, since))
        )
    awaiting_audit = progress.awaiting_audit if row.state in ACTIVE and not verdict else None
    message = headline(spec, verdict, culprit) if verdict else _progress(session, row, progress)
    notices = codec.decode(list[str], row.notices)
    if spec.locks:
        # An earlier release left some secrets in these.
        message = Text(tuple(masked(piece) if isinstance(piece, str) else piece for piece in message.pieces))
        notices = [masked(notice) for notice in notices]
    return Bisection(
        id=row.id,
        state=BisectionState(row.state).value,
        outcome=verdict.outcome if verdict else None,
        direction="fix" if spec.finds_fix else "regression",
        package=row.package,
        before=verdict.before if verdict else None,
        first=verdict.first if verdict else None,
        suspects=list(verdict.suspects if verdict else ()),
        confidence=verdict.confidence if verdict else None,
        message=str(message),
        awaiting_audit=awaiting_audit,
        culprit=culprit,
        runs=row.runs,
        environments=row.environments,
        run_seconds=row.run_seconds,
        reused=row.reused,
        name=row.name,
        good=spec.good or progress.good,
        bad=spec.bad,
        judge=progress.judge,
        metric=progress.metric,
        explanation=(explanation.message or None) if explanation else None,
        since=since,
        diagnosis=explanation.diagnosis if explanation else None,
        constraints=[] if passes_as_better else _constraints(explanation),
        notes=[
            *notices,
            *setup.notes,
            *(verdict.notes if verdict else ()),
            *(explanation.notes if explanation else ()),
        ],
        changes=list(verdict.changes if verdict else ()),
        findings=list(verdict.findings if verdict else ()),
        safe_lock=verdict.safe_lock if verdict and not passes_as_better else None,
        safe_lock_changes=verdict.safe_lock_changes if verdict and not passes_as_better else None,
        passes_as_better=passes_as_better,
        first_steps=verdict.prefix.steps if verdict and verdict.prefix else None,
        both_ends=verdict.both_ends if verdict and verdict.outcome == "no_difference" else None,
        both_ends_so_far=verdict.both_ends if verdict and _is_of_the_asked_prefix(verdict) else None,
        advice=list(message.advice),
        fault=verdict.fault if verdict else None,
        created=moment(row.created),
        finished=None if row.finished is None else moment(row.finished),
        texts=[message, *(verdict.texts if verdict else ()), *(explanation.texts if explanation else ())],
    )


def _constraints(explanation: Explanation | None) -> list[str]:
    if explanation is None or explanation.culprit is None:
        return []
    # Formats 0002 and 0003 stored only the culprit's.
    return list(filter(None, explanation.constraints or [explanation.culprit.constraint]))


def _is_of_the_asked_prefix(verdict: Verdict) -> bool:
    return verdict.prefix is not None and not verdict.prefix.after_time_out


def _progress(session: Session, row: BisectionRow, progress: Progress) -> Text:
    if row.state == BisectionState.CANCELLED:
        return Text(("Cancelled before a verdict.",))
    if not row.local_slots and (waiting := why_waiting(nodes.alive(session), advance.needs_of(row))):
        return stored.read(waiting)
    return Text((progress.awaiting_audit or _search_so_far(row, progress),))


def _search_so_far(row: BisectionRow, progress: Progress) -> str:
    if not progress.chances:
        return "Waiting for a free slot." if row.state == BisectionState.QUEUED else "Comparing the two ends."
    if BAD_LOCK in progress.chances:
        return "Looking for the pin at fault."
    likely = [version for version, chance in progress.chances.items() if chance >= 0.1 / len(progress.chances)]
    if len(likely) == 1:
        return f"Confirming {likely[0]}."
    return f"Searching: {len(likely)} candidates left, from {likely[0]} to {likely[-1]}."


def _labels(row: BisectionRow, entries: Sequence[Entry]) -> Labels:
    explanation = advance.explanation_of(row)
    culprit = explanation.culprit.package if explanation and explanation.culprit else row.package
    return Labels.of((entry.observation for entry in entries if entry.observation), culprit)


def trial_summary(entry: Entry, figures: dict[int, list[str]], labels: Labels) -> TrialSummary:
    row, trial, run = entry.row, entry.request, entry.observation
    assert isinstance(trial, Trial) and row.id is not None
    kind, label = labels.describe(trial, run.recipe if run else None)
    shown = TrialSummary(
        kind=kind,
        label=label,
        id=row.id,
        release=trial.release,
        seed=trial.seed,
        repetition=trial.repetition,
        purpose=trial.purpose,
        state=row.state,
        node=row.node,
        reused=row.reused,
        commit=trial.recipe.sources[-1].sha if trial.recipe and trial.recipe.sources else None,
    )
    if run:
        shown.status, shown.failure = run.status, str(run.failure) if run.failure else None
        shown.metrics = {name: series.tail for name, series in run.series.items()}
        shown.seconds, shown.build_seconds, shown.memory = run.seconds, run.build_seconds, run.memory
        shown.python, shown.sandbox = run.recipe.python if run.recipe else None, run.sandbox
        shown.steps, shown.stopped = run.steps.count if run.steps else None, run.was_stopped
        shown.figures = figures.get(row.observation_id or 0, [])
    return shown


def trials(session: Session, row: BisectionRow) -> list[TrialSummary]:
    return trial_summaries(session, row, results.entries(session, row.id))


def trial_summaries(session: Session, row: BisectionRow, entries: Sequence[Entry]) -> list[TrialSummary]:
    figures, labels = results.figure_names(session, row.id), _labels(row, entries)
    return [trial_summary(entry, figures, labels) for entry in entries if entry.row.kind == "run"]


def trial_detail(session: Session, row: BisectionRow, trial_id: int) -> TrialDetail:
    trial = results.finished_trial(session, row.id, trial_id)
    run = results.observation_of(session, trial)
    # A mixture of two releases has no lock that would rebuild it.
    recipe = None if run.trial.overlay else run.recipe
    command = codec.decode(list[str], row.command)
    labels = _labels(row, results.entries(session, row.id))
    return TrialDetail(
        **vars(trial_summary(Entry(trial, run.trial, run), results.figure_names(session, row.id), labels)),
        lock=recipe and reproduce.lock_text(recipe),
        commands=recipe and reproduce.commands(advance.spec_of(row), command, run.trial, recipe),
    )


def _activity(trial: TrialRow, row: BisectionRow, labels: Labels, time: float) -> Activity:
    request = results.request_of(trial)
    return Activity(
        bisection=row.id,
        release=trial.release,
        node=trial.node,
        doing=trial.activity or "waiting for a slot",
        seconds=round(time - (trial.started or trial.created), 1),
        package=row.package,
        name=row.name,
        label=labels.describe(request)[1] if isinstance(request, Trial) else "",
    )


def workers(session: Session) -> list[NodeStatus]:
    query = select(TrialRow, BisectionRow).join(BisectionRow).where(col(TrialRow.state) == TrialState.RUNNING)
    time, running = now(session), []
    for trial, row in session.exec(query).all():
        # Only a trial with a recipe of its own needs the others, to say how it differs from them.
        request = results.request_of(trial)
        others = results.entries(session, row.id) if isinstance(request, Trial) and request.recipe else []
        running.append(_activity(trial, row, _labels(row, others), time))
    return [
        NodeStatus(node=node, running=[activity for activity in running if activity.node == node.name])
        for node in nodes.alive(session)
    ]


def report(session: Session, row: BisectionRow, metric: str | None = None, *, with_curves: bool = True) -> Report:
    spec, progress, head = advance.spec_of(row), codec.decode(Progress, row.survey), summary(session, row)
    entries = results.entries(session, row.id)
    observations = advance.runs_of(row, entries)
    by_release, labels = runs_by_candidate(observations), _labels(row, entries)
    entry_of = {id(entry.observation): entry for entry in entries}
    runs = [run for own in by_release.values() for run in own.exact]
    names = sorted(
        {name for run in runs for name in run.series}, key=lambda n: ("@" in n, is_cost(n), not better_by_name(n), n)
    )
    shown = next((name for name in (metric, progress.metric, *names) if name in names), None)

    busy = {entry.row.release for entry in entries if entry.row.state == TrialState.RUNNING and row.verdict is None}
    valued = shown if metric or not spec.measures_cost else progress.metric
    releases = release_table(spec, advance.releases_of(row), head, progress, by_release, busy, valued)
    status = {release.version: release.status for release in releases}
    samples = _samples(spec, head, by_release)
    figures, command = results.figure_names(session, row.id), codec.decode(list[str], row.command)
    sides = [
        _neighbour(spec, head, progress, role, run, trial_summary(entry_of[id(run)], figures, labels), command)
        for role, run in samples.items()
    ]
    normaliser = normaliser_of(head, observations)
    compared = [(f"{spec.package} {run.trial.release}", normaliser.normalised(run)) for run in samples.values()]
    order = dict.fromkeys([*(side.release for side in sides), head.good or head.bad, head.bad, *by_release])
    drawn = [
        run
        for release in (order if with_curves else ())
        for run in [run for run in by_release[release].exact if shown in run.series][:_MOST_CURVES_A_RELEASE]
    ][:_MOST_CURVES]
    time = now(session)
    running = [time - (entry.row.started or time) for entry in entries if _is_in_its_run(entry.row)]
    is_searching = row.state in ACTIVE and not row.verdict
    left = outlook(spec, progress, releases, observations, running) if is_searching else None
    if wait := long_wait(spec, left, by_release, max(running, default=0)):
        head.texts.append(wait)
    return Report(
        bisection=head,
        options=spec.model_dump(
            by_alias=True,
            exclude={
                "imports",
                "ends_only",
                "for_a_watch",
                "project",
                "good_is_newer",
                "locks",
                "typed_repro",
                "typed_requirements",
                "left_out",
                "code_digest",
                *LOCK_TEXTS,
            },
        )
        | {"env": dict.fromkeys(spec.env, "...")},
        releases=releases,
        activities=[_activity(entry.row, row, labels, time) for entry in entries if entry.row.state in PENDING],
        seconds_left=left.seconds if left and not left.is_lower_bound else None,
        bytes_left=left.fetch if left and not left.is_lower_bound else None,
        long_wait=LongWait(message=str(wait), advice=list(wait.advice)) if wait else None,
        now=doing_now([entry.request for entry in entries if entry.row.state in PENDING], head),
        caveats=list(verdict.notes) if (verdict := advance.verdict_of(row)) else [],
        sides=sides,
        differing_pins=_differing_pins(*sides) if len(sides) == 2 else [],
        output_diff=output_diff(compared),
        metrics=names,
        curve_metric=shown,
        curves=[
            Curve(
                release=run.trial.release,
                seed=run.trial.seed,
                status=status.get(run.trial.release, "unclear"),
                points=results.curves(session, entry_of[id(run)].row, preview=True)[shown or ""],
            )
            for run in drawn
        ],
        hardware=row.hardware,
        sandboxes=sorted({run.sandbox for run in runs if run.sandbox}),
        revision=row.revision,
    )


def _is_in_its_run(trial: TrialRow) -> bool:
    return trial.state == TrialState.RUNNING and trial.activity.startswith(RUNNING)


def _samples(spec: Spec, head: Bisection, by_release: RunsByCandidate) -> dict[Role, Observation]:
    """A run of each neighbour of the boundary or, while there is none, of each end. The older comes first."""
    roles: tuple[Role, Role] = ("bad", "good") if spec.finds_fix else ("good", "bad")
    ends = (head.bad, head.good) if spec.finds_fix else (head.good, head.bad)
    pair = head.boundary if head.boundary and not spec.locks else ends
    ran = [[run for run in by_release[one].exact if run.recipe] if one else [] for one in pair]
    shared = set.intersection(*({run.trial.seed for run in runs} for runs in ran))

    def sample(role: Role, runs: Sequence[Observation]) -> Observation:
        """One that shows the side's behaviour, at the lowest seed that both sides ran."""
        wanted = "failed" if role == "bad" and head.judge == "crash" else "passed"
        return min(runs, key=lambda run: (run.status != wanted, run.trial.seed not in shared, run.trial.seed))

    return {role: sample(role, runs) for role, runs in zip(roles, ran, strict=True) if runs}


def _neighbour(
    spec: Spec,
    head: Bisection,
    progress: Progress,
    role: Role,
    run: Observation,
    trial: TrialSummary,
    command: list[str],
) -> Neighbour:
    assert run.recipe
    mark = progress.marks.get(trial.release)
    return Neighbour(
        release=trial.release,
        role=role,
        detail=mark.detail if mark else "",
        is_bad_otherwise=role == "good" and mark is not None and mark.status == "bad",
        trial=trial,
        pins=list(run.recipe.pins),
        repairs=list(run.recipe.repairs),
        commands=reproduce.commands(spec, command, run.trial, run.recipe),
        notes=[note for note in run.recipe.notes if note not in head.notes],
    )


def _differing_pins(*sides: Neighbour) -> list[tuple[str, str | None, str | None]]:
    old, new = ({**dict(pin.split("==") for pin in side.pins), "python": side.trial.python} for side in sides)
    names = sorted(old.keys() | new.keys())
    return [(name, old.get(name), new.get(name)) for name in names if old.get(name) != new.get(name)]
