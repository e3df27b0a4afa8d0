"""What has become of a regression in the latest release and on the main branch."""

from packaging.version import Version

from bisector.commits import GIT, short
from bisector.explain.since import LaterCode, Recheck
from bisector.judges.judge import Judge
from bisector.report.words import stored
from bisector.report.words.findings import untestable_because
from bisector.report.words.symptoms import described
from bisector.report.words.text import say, sentences
from bisector.runs.exact import Runs
from bisector.traces.records import LaterReleases
from bisector.verdict import Since, Text


def why_no_side(judge: Judge, runs: Runs) -> Text:
    """Of code that was neither old nor new, as words that can follow its name."""
    if usable := judge.usable_runs(runs):
        return sentences(f"{described(judge, usable)}, which is like neither side")
    return say("cannot be tested ({why})", why=untestable_because(runs, judge.metric))


def since(recheck: Recheck, judge: Judge) -> tuple[Since, Text]:
    latest = recheck.latest
    if latest is None:
        text = say("Whether it is fixed is not known: a few runs of later code did not tell.")
        return Since("unknown", str(text)), text
    release = f"{recheck.package} {latest.answer.ref}, the latest release"
    if recheck.main:
        return _on_main(recheck.main, recheck.package, latest.answer.ref, release, judge)
    if latest.side == "old":
        text = sentences(f"It is gone in {release}, so a release after {recheck.known_bad} fixed it.")
        return Since("fixed", str(text), latest.answer.ref, recheck.known_bad), text
    if latest.answer.recipe is None:
        subject = f"{release}," if latest.answer.ref else "The latest release"
        text = say("{subject} was not tried: {problem}.", subject=subject, problem=stored.read(latest.answer.problem))
    else:
        why = why_no_side(latest.still_worse_by or judge, latest.runs)
        text = say("Whether it is fixed is not known: {it}, {why}.", it=release, why=why)
    return Since("unknown", str(text)), text


def _on_main(main: LaterCode, package: str, latest: str, release: str, judge: Judge) -> tuple[Since, Text]:
    still, source = f"It is still there in {release}", main.answer.recipe and main.answer.recipe.source_of(package)
    if not source:
        text = say("{still}. The main branch was not tried: {why}.", still=still, why=stored.read(main.answer.problem))
        return Since("still_there", str(text), latest), text
    commit, place = GIT + short(source.sha), f"{main.answer.ref} at {short(source.sha)}"
    if main.side == "old":
        text = sentences(f"{still}, and fixed on {place}.")
        return Since("fixed", str(text), commit, latest), text
    if main.side is None:
        why = why_no_side(main.still_worse_by or judge, main.runs)
        text = say("{still}; {place} {why}.", still=still, place=place, why=why)
        return Since("still_there", str(text), latest), text
    text = sentences(f"It is still there on {place}, and in {release}.")
    return Since("still_there", str(text), commit), text


def by_the_script(known: tuple[Since, Text], later: LaterReleases, bad: str) -> tuple[Since, Text]:
    """What the operation's script did on later releases of torch. Where the repro itself has told, that stands."""
    results = [(version, passes) for version, passes in later.passes if passes is not None]
    if known[0].status != "unknown" or not results:
        return known
    last_bad = next((version for version, passes in reversed(results) if not passes), bad)
    newest, is_fixed = results[-1]
    if is_fixed:
        fixed = next(version for version, _ in results if Version(version) > Version(last_bad))
        text = sentences(f"The operation's script passes on torch {fixed}, so a release after {last_bad} fixed it.")
        return Since("fixed", str(text), fixed, last_bad), text
    if newest == later.latest:
        text = sentences(f"The operation's script still fails on torch {newest}, the latest release.")
        return Since("still_there", str(text), newest), text
    text = sentences(f"The operation's script still fails on torch {newest}.", known[1])
    return Since("unknown", str(text)), text
