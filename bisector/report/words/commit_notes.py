"""What an explanation says of its search for the commit: why there is none or several, or how the one was found."""

from bisector.commits import short
from bisector.explain.cause import Cause, CommitNote, version_of
from bisector.report.words import stored
from bisector.report.words.findings import untestable_because
from bisector.report.words.since import why_no_side
from bisector.report.words.text import say, sentences
from bisector.verdict import Text

_BUDGET = "the budget of {budget} runs ended; {--commit-runs} raises it"
# `old` and `new` are the two releases.
_NOTES = {
    CommitNote.NOT_RUN: "Commits were not run: {problem}.",
    CommitNote.OUT_OF_RUNS: "The commits were not searched to the end: " + _BUDGET + ".",
    CommitNote.OUT_OF_RUNS_IN_A_RANGE: "Before that was narrowed, " + _BUDGET + ".",
    CommitNote.NOT_BLAMED: "The commit of these lines was not looked up: {problem}.",
    CommitNote.CAME_WITH_A_MERGE: "It came with the merge {sha}.",
    CommitNote.CAME_WITH_A_SQUASH: "It came with {sha}, which squashes it with other changes.",
    CommitNote.NEW_SOURCE_LACKS_IT: (
        "No commit is named: {new} shows the change and its source in the repository does not. "
        "The cause may be in how it was built or packaged."
    ),
    CommitNote.NEW_SOURCE_UNUSABLE: "The commits could not be searched: the source of {new} {no_side}.",
    CommitNote.OLD_SOURCE_DIFFERS: (
        "No commit is named: beside the dependencies of {new}, the source of {old} does not behave as that release "
        "does. The cause may be in a dependency, or in how it was built or packaged."
    ),
    CommitNote.ALREADY_AT_THE_FORK: (
        "No commit is named: {new} behaves like {sha}, where its line and that of {old} part."
    ),
    CommitNote.MADE_ON_THE_OLD_BRANCH: "The difference was made on the branch of {old}.",
    CommitNote.FIXED_ON_THE_OLD_BRANCH: '{old} has commit {sha}, "{note.subject}", which {new} lacks.',
    CommitNote.NO_ONE_STEP: "No commit is named: the change comes in many small steps, or the runs disagree.",
    CommitNote.SEVERAL_STEPS: "It comes in {note.count} steps, and each changes the result.",
    CommitNote.BEFORE_THE_FORK: "No commit is named: the change comes before {sha}.",
    CommitNote.THERE_BY: "No commit is named: the change is there by {sha}.",
    CommitNote.MAY_BE_OLDER: "No earlier commit runs like {old}, so it may be older still.",
    CommitNote.OTHERS_UNTESTABLE: "All but the last cannot be tested ({untestable}).",
    CommitNote.NOT_THE_WHOLE_CAUSE: "Without these lines {new} still has the change, so they are not the whole cause.",
}


def not_run(problem: str) -> Text:
    return say(_NOTES[CommitNote.NOT_RUN], problem=stored.read(problem))


def words(cause: Cause) -> Text:
    if (suspect := cause.commits.suspect) is None:
        return Text()
    old, new = (f"{suspect.package} {version_of(recipe, suspect.package)}" for recipe in (suspect.old, suspect.new))
    judge = cause.oracle.judge
    return sentences(
        *(
            say(
                _NOTES[note.kind],
                note=note,
                old=old,
                new=new,
                sha=short(note.sha),
                budget=cause.oracle.spec.commit_runs,
                problem=stored.read(note.problem or "none changes them"),
                no_side=why_no_side(judge, note.runs),
                untestable=untestable_because(note.runs, judge.metric),
            )
            for note in cause.commits.notes
        )
    )
