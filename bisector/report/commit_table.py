"""The commits beneath a release, and what the runs of each gave."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from bisector.commits import Commit, CulpritCommit, Span
from bisector.index import repositories
from bisector.judges.crash import commonest_failure
from bisector.report.evidence import ending
from bisector.report.schemas import Bisection
from bisector.report.words.symptoms import brief, quoted
from bisector.runs.exact import CandidateRuns
from bisector.runs.print_sites import printed
from bisector.store.results import Entry
from bisector.verdict import Symptom


@dataclass(frozen=True)
class CommitRow:
    """One commit, or the first of `count` in a row that were not run."""

    commit: Commit
    count: int
    url: str
    pull_request_url: str
    is_suspect: bool
    runs: int
    result: str


@dataclass(frozen=True)
class CommitTable:
    package: str
    count: int
    rows: list[CommitRow]


def commit_table(entries: Sequence[Entry], head: Bisection) -> CommitTable | None:
    culprit = head.culprit.commit if head.culprit else None
    if (span := _searched(entries, culprit)) is None:
        return None
    runs: defaultdict[str, CandidateRuns] = defaultdict(CandidateRuns)
    for entry in entries:
        run = entry.observation
        # A commit that is an end was run by the search. What explains runs mixtures, which are no commit's own.
        recipe = (run.recipe or run.trial.recipe) if run and run.trial.purpose != "explain" else None
        if run and recipe and (source := recipe.source_of(span.source.package)):
            runs[source.sha].add(run, has_own_builds=not run.loans)
    suspects, page = set(culprit.suspects if culprit else ()), span.source.page
    # Of a long range of suspects, the two edges are enough.
    edges = {culprit.suspects[0], culprit.suspects[-1]} if culprit and culprit.suspects else set()

    def stretch(commit: Commit) -> str | bool:
        return commit.sha if commit.sha in runs or commit.sha in edges else commit.sha in suspects

    rows = []
    for _, group in itertools.groupby(span.line, stretch):
        commit, *others = group
        own = runs.get(commit.sha, CandidateRuns())
        count = len(own.exact) + len(own.stopped_early)
        links = repositories.commit_url(page, commit.sha), repositories.pull_request_url(page, commit.pull_request)
        rows.append(CommitRow(commit, 1 + len(others), *links, commit.sha in suspects, count, _result(own, head)))
    return CommitTable(span.source.package, len(span.line), rows)


def _searched(entries: Sequence[Entry], culprit: CulpritCommit | None) -> Span | None:
    """That of the culprit, which may be a branch that a merge brought."""
    answers = [entry.answer for entry in entries if entry.answer and entry.answer.lookup.kind == "commits"]
    spans = [answer.span for answer in answers if answer.span and answer.span.line]
    if culprit:
        spans = [span for span in spans if any(commit.sha == culprit.sha for commit in span.line)]
    return next(iter(spans), None)


def _result(runs: CandidateRuns, head: Bisection) -> str:
    if not (whole := runs.exact):
        return f"starts like the {runs.stopped_early[0].followed} release" if runs.stopped_early else ""
    symptom, metric = (head.findings[0].about if head.findings else None) or Symptom("failure"), head.metric
    if (test := symptom.test) and test in whole[0].tests:
        return brief(failure) if (failure := whole[0].tests[test]) else f"passes {test}"
    if failure := commonest_failure(whole):
        failed = sum(run.status == "failed" for run in whole)
        return brief(failure) + (f", in {failed} of {len(whole)} runs" if failed < len(whole) else "")
    passed = [run for run in whole if run.status == "passed"]
    if not passed:
        return "cannot be tested"
    if values := [run.series[metric].tail for run in passed if metric and metric in run.series]:
        return f"{metric} {statistics.fmean(values):.4g}"
    if symptom.site and (lines := printed(passed[0], symptom.site)):
        return quoted(lines)
    return ending(passed[0], symptom).text
