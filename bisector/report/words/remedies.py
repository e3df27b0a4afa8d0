"""What to do about a failure that comes from the script or its set-up."""

import re
import shlex
from collections.abc import Sequence
from posixpath import basename, join, normpath

from bisector.judges.setup_failures import Problem, SetupFailure, possible_cause
from bisector.report.words.text import say, sentences
from bisector.spec import Spec
from bisector.trial import Failure, Observation
from bisector.verdict import Advice, Flag, Text

_MOST_PATHS = 3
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
    Problem.READ_ONLY: (
        "The repro can write only in its working folder, and not to data. If it makes that file itself, leave yours "
        "out with {--exclude GLOB}."
    ),
    Problem.NO_INPUT: "A trial has no standard input.",
    Problem.NO_VARIABLE: "If {name} is a variable of the environment, pass it with {--env}.",
    Problem.NO_MODULE: (
        "Add the package that provides {name} with {--with NAME} or, if it is yours, pass its folder as the repro."
    ),
    Problem.NO_SUBMODULE: "That version has no {name}: check the import, or use versions that have it.",
    Problem.NO_DISTRIBUTION: "Add that package with {--with NAME}, or pass the project's folder as the repro.",
    Problem.NO_OPTIONAL_PACKAGE: "Add what it asks for with {--with NAME}.",
    Problem.BAD_IMPORT: "Check the import, or use a version that has it: {--with} pins one.",
    Problem.TIME_LIMIT: "If the repro just needs longer, raise {--timeout}, or end it sooner with {--stop-after}.",
    Problem.DISK_LIMIT: "If the repro just needs more, raise BISECTOR_SCRATCH_GB.",
    Problem.MEMORY_LIMIT: "If the repro just needs more, raise {--memory}.",
}


def remedy(cause: SetupFailure) -> Text:
    return say(_REMEDIES[cause.problem], name=cause.name)


def for_left_out(spec: Spec, run: Observation) -> Text | None:
    """The --data that may mend a failure: for the paths that it names, or else for the first that were left out."""
    if run.status != "failed" or run.timed_out or not spec.left_out:
        return None
    said = " ".join([str(run.failure), *(run.output.last_lines if run.output else ())])
    named = [path for path in spec.left_out if re.search(rf"(?<![\w.-]){re.escape(basename(path))}(?![\w.-])", said)]
    template = "It needs {paths}, which was left out" if named else "It may need what was left out, such as {paths}"
    return _with_data_options(template + ": pass {options}.", spec, named or list(spec.left_out))


def ran_without(spec: Spec) -> Text | None:
    """For ends that are alike: a script may resume from a checkpoint only if it finds one."""
    named = [path for path, is_named in spec.left_out.items() if is_named]
    template = "Both ran without {paths}, which was left out. If the repro reads that, pass {options}."
    return _with_data_options(template, spec, named) if named else None


def _with_data_options(template: str, spec: Spec, paths: Sequence[str]) -> Text:
    paths, options = paths[:_MOST_PATHS], say("{--data}")
    if spec.typed_repro and not spec.typed_repro[0].lower().endswith(".zip"):
        typed = (normpath(join(spec.typed_repro[0], path)) for path in paths)
        options = sentences(*(Text((Flag(Advice("data"), shlex.join(["--data", path])),)) for path in typed))
    return say(template, paths=", ".join(paths), options=options)


def possible_remedy(failure: Failure) -> Text | None:
    """What to try, in case the failure is not the release's."""
    return remedy(cause) if (cause := possible_cause(failure)) else None
