"""The constraint that a watch recommends. A bisection knows only its own range, whose good end may be bad already."""

from collections.abc import Sequence
from dataclasses import replace

from sqlmodel import Session

from bisector import codec
from bisector.report.words.constraints import avoiding
from bisector.store import advance
from bisector.store.tables import BisectionRow
from bisector.verdict import Progress
from bisector.watches.policy import BAD, GOOD, News, Standing


def recommend(
    session: Session, package: str, versions: Sequence[str], standings: Sequence[Standing], release: str, news: News
) -> list[str]:
    """For news of a bad `release`. The bisection is given the same, so that its page and the notice agree."""
    if news.kind not in ("regression", "change", "partial_fix"):
        return []
    is_good = {one.against: True for one in standings if one.against}
    is_good |= {one.release: one.status in GOOD for one in standings if one.status in GOOD + BAD}
    is_good |= {one.first: False for one in standings if one.status in BAD and one.first}
    row = session.get(BisectionRow, news.bisection) if news.bisection else None
    if row is None:
        return list(filter(None, [avoiding(package, versions, is_good, release, upwards=False)]))
    good_end = advance.spec_of(row).good or ""
    starts_good = is_good.get(good_end, False)
    for version, mark in codec.decode(Progress, row.survey).marks.items():
        if mark.status == "bad":
            is_good[version] = False
        elif mark.status == "untestable" or (mark.status == "good" and starts_good):
            is_good.setdefault(version, mark.status == "good")
    constraints = list(filter(None, [avoiding(package, versions, is_good, release, upwards=False)]))
    if not starts_good:
        note = f"The watch found {good_end} bad already, in another way. Here, “good” means no worse than that."
        advance.add_notices(row, [note])
    explanation = advance.explanation_of(row)
    if explanation is None or (culprit := explanation.culprit) is None or not culprit.constraint:
        return constraints
    if culprit.package != package and news.kind != "partial_fix":
        constraints = [culprit.constraint, *(explanation.constraints[1:] if starts_good else constraints)]
    culprit = replace(culprit, constraint=constraints[0] if constraints else "")
    row.explanation = codec.encode(replace(explanation, culprit=culprit, constraints=tuple(constraints)))
    return constraints
