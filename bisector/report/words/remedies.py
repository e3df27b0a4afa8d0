"""What to do about a failure that comes from the script or its set-up."""

from bisector.judges.setup_failures import Problem, SetupFailure, possible_cause
from bisector.report.words.text import say
from bisector.trial import Failure
from bisector.verdict import Text

_REMEDIES = {
    Problem.UNDEFINED_NAME: "That is an error in the script: mend it.",
    Problem.SYNTAX: "Mend the script or, if its syntax is newer than that Python, choose one with {--python}.",
    Problem.INDENTATION: "That is an error in the script: mend its indentation.",
    Problem.NOT_EXECUTABLE: "The program in {--command} cannot be executed: start it with `python` or `sh`.",
    Problem.NO_SUCH_PROGRAM: (
        "The program in {--command} is not there: check its name, or add its package with {--with NAME}."
    ),
    Problem.COMMAND_REFUSED: (
        "The command was refused: mend {--command}, or add what it needs with {--with} or {--extra}."
    ),
    Problem.NO_NETWORK: "Trials have no network: allow it with {--network}, or pass the files with {--data PATH}.",
    Problem.NO_GPU: "The repro needs a GPU: pass {--device gpu}, or have it run on the CPU.",
    Problem.NO_FILE: "The repro sees only its own files: pass its folder as the repro, or others with {--data PATH}.",
    Problem.READ_ONLY: "The repro can write only in its working folder.",
    Problem.NO_INPUT: "A trial has no standard input.",
    Problem.NO_VARIABLE: "If {name} is a variable of the environment, pass it with {--env}.",
    Problem.NO_MODULE: (
        "Add the package that provides {name} with {--with NAME} or, if it is yours, pass its folder as the repro."
    ),
    Problem.NO_SUBMODULE: "That version has no {name}: check the import, or choose ends that have it.",
    Problem.NO_DISTRIBUTION: "Add that package with {--with NAME}, or pass the project's folder as the repro.",
    Problem.NO_OPTIONAL_PACKAGE: "Add what it asks for with {--with NAME}.",
    Problem.BAD_IMPORT: "Check the import, and pin with {--with} a version that has it, or choose ends that do.",
    Problem.TIME_LIMIT: "If the repro just needs longer, raise {--timeout}.",
    Problem.DISK_LIMIT: "If the repro just needs more, raise BISECTOR_SCRATCH_GB.",
    Problem.MEMORY_LIMIT: "If the repro just needs more, raise {--memory}.",
}


def remedy(cause: SetupFailure) -> Text:
    return say(_REMEDIES[cause.problem], name=cause.name)


def possible_remedy(failure: Failure) -> Text | None:
    """What to try, in case the failure is not the release's."""
    return remedy(cause) if (cause := possible_cause(failure)) else None
