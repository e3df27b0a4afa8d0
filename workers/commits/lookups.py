"""The lookups about commits. What goes wrong in one is an answer, since the verdict on releases stands without it."""

from bisector.errors import MachineError
from bisector.job import Job
from bisector.trial import Answer, Lookup
from workers.commits import ends, later, spans, squashes
from workers.commits.git import GitError
from workers.commits.tools import Tools
from workers.environments import eviction
from workers.execution.task import Task, UntestableError

KINDS = {
    "ends": ends.resolve,
    "commits": spans.between,
    "blame": spans.blame,
    "picks": squashes.picks,
    "latest": later.latest_release,
    "main": later.main_branch,
}


def answer(tools: Tools, job: Job, lookup: Lookup, task: Task) -> Answer:
    try:
        found = KINDS[lookup.kind](tools, job, lookup, task)
    except (GitError, UntestableError) as error:
        return Answer(lookup, problem=str(error).rstrip("."))
    except MachineError as error:
        # Without its ends a bisection has nothing to show, so that lookup is tried again.
        if lookup.kind == "ends":
            raise
        return Answer(lookup, problem=str(error).rstrip("."))
    eviction.prune(tools.settings, task)
    return found
