"""The question that a bisection answers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version
from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from bisector import defaults
from bisector.commits import GIT, is_git_end
from bisector.errors import InputError
from bisector.index.repositories import ref_name, repository_name
from bisector.locks.lock import Lock, Pin
from bisector.locks.requirements import MAX_INCLUDED
from bisector.stop_after import seconds_of, stop_after

M = TypeVar("M", bound=BaseModel)

# What stands for the package and the two releases in a question between two locks.
LOCKS, GOOD_LOCK, BAD_LOCK = "locks", "good-lock", "bad-lock"
# These hold users' files, and are in no report or form.
LOCK_TEXTS = {"good_lock", "bad_lock", "good_lock_includes", "bad_lock_includes"}
MAX_RELEASES = 1000
MAX_RUNS = 5000
MAX_DATA = 50

_ALIASES = {"pytorch": "torch", "sklearn": "scikit-learn", "pytorchlightning": "pytorch-lightning"}
# These would change what is loaded or what the probe reports.
_RESERVED_VARIABLES = re.compile(r"BISECTOR_\w*|PYTHON(PATH|HOME)|PATH|HOME|LD_\w*|CUDA_VISIBLE_DEVICES")


def package_name(typed: str) -> str:
    try:
        name: str = canonicalize_name("-".join(typed.split()), validate=True)
    except InvalidName:
        raise ValueError(f"{typed!r} is not a package name") from None
    return _ALIASES.get(name, name)


def version_name(typed: str) -> str:
    try:
        return Version(typed.strip().lstrip("=")).public
    except InvalidVersion:
        raise ValueError(f"{typed!r} is not a version such as 1.5.0") from None


def end_name(typed: str) -> str:
    word = typed.strip()
    if is_git_end(word):
        return GIT + ref_name(word.removeprefix(GIT))
    try:
        return version_name(word)
    except ValueError as error:
        ref = word if re.fullmatch(r"\w[\w./-]*", word) else "REF"
        raise ValueError(f"{error}; for a branch, a tag or a commit, write {GIT}{ref}") from None


def requirement(typed: str) -> str:
    """A name with a specifier. Options, URLs and paths would let a caller choose where code comes from."""
    try:
        parsed = Requirement(typed.strip())
    except InvalidRequirement:
        parsed = None
    if parsed is None or parsed.url or not typed.isprintable() or re.search(r"\.(whl|zip|gz|tgz|bz2)$", parsed.name):
        raise ValueError(f"{typed!r} is not a name with an optional specifier, such as 'numpy<2' (no URL or path)")
    parsed.name = package_name(parsed.name)
    return str(parsed)


def metric_name(typed: str) -> str:
    """Scripts and people write `Train Loss` and `train_loss` for the same thing."""
    return "_".join(typed.lower().split())


def plain_text(text: str) -> str:
    if re.search(r"[\x00\ud800-\udfff]", text):
        raise ValueError("text must be valid Unicode with no NUL character")
    return text


def _variables(variables: dict[str, str]) -> dict[str, str]:
    for name in variables:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError(f"{name!r} is not the name of a variable")
        if _RESERVED_VARIABLES.fullmatch(name):
            raise ValueError(f"{name} is set by the sandbox and cannot be changed")
    return variables


def _pattern(typed: str) -> str:
    try:
        matches_nothing = re.search(typed, "")
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(
            f"{typed!r} is not a regular expression ({error}); put \\ before ( [ * + ? to match them"
        ) from None
    if matches_nothing:
        raise ValueError(f"{typed!r} matches even an empty line; put \\ before * ? | to match them")
    return typed


def is_pattern(line: str) -> bool:
    """Of a .gitignore. A comment is none, and git passes over a malformed one."""
    try:
        return any(one.include is not None for one in GitIgnoreSpec.from_lines([line]).patterns)
    except (ValueError, re.error):
        return False


def _glob(typed: str) -> str:
    """A shell completes a name to `./logs/`, which in a .gitignore would match nothing."""
    if not is_pattern(pattern := re.sub(r"^\./", "/", typed.strip())):
        raise ValueError(f"{typed!r} is not a pattern such as 'logs/' or '*.ckpt'")
    return pattern


def _python(typed: str) -> str:
    found = re.fullmatch(r"(?:python)?\s*(3\.(\d{1,2}))(\.\d+)?", typed.strip().lower(), re.ASCII)
    if not found or int(found[2]) < 6:
        raise ValueError(f"{typed!r} is not a Python version from 3.6 on, such as 3.8")
    return found[1]


Text = Annotated[str, Field(max_length=2000), AfterValidator(plain_text)]
Pattern = Annotated[Text, AfterValidator(_pattern)]
LockText = Annotated[str, Field(max_length=8 * 10**6), AfterValidator(plain_text)]
Included = Annotated[dict[Text, LockText], Field(max_length=MAX_INCLUDED)]
PackageName = Annotated[str, Field(max_length=200), AfterValidator(package_name)]
VersionName = Annotated[str, Field(max_length=100), AfterValidator(version_name)]
EndName = Annotated[str, Field(max_length=210), AfterValidator(end_name)]
StopAfter = Annotated[int | str, BeforeValidator(stop_after)]
JudgeName = Literal["auto", "crash", "metric", "change", "time", "memory"]
Dependencies = Literal["dated", "latest", "locked"]


class Options(BaseModel):
    """What a user may say. The ends and the package may be left for intake to fill."""

    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True, allow_inf_nan=False)

    package: PackageName | None = Field(None, description="The package to bisect. Default: from the imports")
    good: EndName | None = Field(
        None, description="A release, or `git:REF`, on which the repro works. Default: search for one"
    )
    bad: EndName | None = Field(None, description="A release, or `git:REF`, on which it does not. Default: the latest")
    repository: Annotated[Text, AfterValidator(repository_name)] | None = Field(
        None, description="owner/name of the package's repository. Default: the known one, or that of its metadata"
    )
    build: bool = Field(False, description="Build each commit with the project's own back end")
    good_lock: LockText | None = Field(None, description="In place of `good`: a lock file or a list of packages")
    bad_lock: LockText | None = Field(None, description="In place of `bad`")
    good_lock_includes: Included = Field({}, description="The files of its `-r` and `-c` lines, by path from the lock")
    bad_lock_includes: Included = Field({}, description="The same for `bad_lock`")
    requirements: tuple[Annotated[Text, AfterValidator(requirement)], ...] = Field(
        (), alias="with", max_length=300, description="More requirements, such as `numpy<2`"
    )
    command: Text | None = Field(None, description="For a project: a command line or a pytest node id")
    exclude: tuple[Annotated[Text, AfterValidator(_glob)], ...] = Field(
        (), max_length=100, description="Files of the project to leave out, as patterns of a .gitignore"
    )
    metric: Annotated[Text, AfterValidator(metric_name)] | None = Field(None, description="Judge by this series alone")
    bad_if: Pattern | None = Field(None, description="A run is bad if a line of its output matches this")
    good_if: Pattern | None = Field(None, description="A run is good if a line of its output matches this")
    better: Literal["lower", "higher"] | None = Field(
        None, description="Which way a metric is better, if its name does not say"
    )
    judge: JudgeName = Field(defaults.JUDGE, description="What makes a release bad")
    min_effect: float = Field(defaults.MIN_EFFECT, ge=0, le=1, description="The least relative shift that counts")
    confidence: float = Field(defaults.CONFIDENCE, ge=0.5, le=0.9999, description="How sure a name has to be")
    max_runs: int = Field(defaults.MAX_RUNS, ge=2, le=MAX_RUNS, description="The most trials of the search")
    audit: float | None = Field(None, ge=0, description="Seconds to spend on earlier releases")
    timeout: float = Field(defaults.TIMEOUT, gt=0, le=7 * 86400, description="Seconds for each trial")
    stop_after: StopAfter | None = Field(
        None, description="End each run after so many steps, or after a duration such as `5m` on the good end"
    )
    memory: float | None = Field(None, gt=0, le=100_000, description="Memory cap of a trial, in GB")
    python: Annotated[str, AfterValidator(_python)] | None = Field(
        None, description="Such as `3.9`. Default: that of the release's day"
    )
    dependencies: Dependencies | None = Field(None, description="Default: locked if the project has a lock, else dated")
    extra: tuple[Text, ...] = Field((), max_length=50, description="Extras and dependency groups of the project")
    pre: bool = Field(False, description="Include pre-releases")
    nightly: bool = Field(False, description="Bisect nightly builds of torch")
    device: Literal["cpu", "gpu"] = Field(defaults.DEVICE, description="Where trials run")
    gpus: int = Field(0, ge=0, le=16, description="Cards for each trial")
    data: tuple[Text, ...] = Field(
        (), max_length=MAX_DATA, description="Names of data sets that the server has registered"
    )
    env: Annotated[dict[Text, Text], Field(max_length=100), AfterValidator(_variables)] = Field(
        {}, description="Variables for the repro"
    )
    network: bool = Field(False, description="Let the repro use the network; needs the `network` scope")
    explain: bool = Field(True, description="Also find the package, the commit and the lines")
    explain_runs: int = Field(
        defaults.EXPLAIN_RUNS,
        ge=1,
        le=MAX_RUNS,
        description="The most trials for the package, the lines and the diagnosis",
    )
    commit_runs: int = Field(defaults.COMMIT_RUNS, ge=0, le=MAX_RUNS, description="The most trials for the commit")
    shortcuts: bool = Field(
        True, description="Allow short trials, borrowed builds, and fewer runs of a deterministic repro"
    )
    all: bool = Field(False, description="Run every release")
    fresh: bool = Field(False, description="Reuse no trial")
    gate: bool = Field(False, description="Word the result for `bisector check`: the bad lock is only a new one")

    @model_validator(mode="after")
    def _fit_together(self) -> "Options":
        if self.gpus or self.device == "gpu":
            self.__dict__.update(device="gpu", gpus=self.gpus or 1)
        if (self.bad_if or self.good_if) and (self.judge != "auto" or self.metric):
            raise ValueError("bad_if and good_if judge a run by themselves; leave out judge and metric")
        if isinstance(self.stop_after, str) and seconds_of(self.stop_after) >= self.timeout:
            raise ValueError(f"a run would time out after {self.timeout:g} s, before stop_after; raise timeout")
        return self

    @property
    def has_git_end(self) -> bool:
        return is_git_end(self.good) or is_git_end(self.bad)


@dataclass(frozen=True)
class ProjectFacts:
    """What environments and reports need to know of a project, without its files.

    `roots` are the folders that it imports from; `installs` says that it needs more than those to run.
    """

    requires_python: str = ""
    python: str | None = None
    locked: tuple[Pin, ...] = ()
    roots: tuple[str, ...] = ()
    installs: bool = False


class Spec(Options):
    """Options checked against the index. `good` is None while the search has to find a good release."""

    package: PackageName
    good: EndName | Literal["good-lock"] | None = None  # type: ignore[assignment,unused-ignore]
    bad: EndName | Literal["bad-lock"]
    locks: tuple[Lock, Lock] | None = None
    dependencies: Dependencies = "dated"
    imports: tuple[str, ...] = ()
    project: ProjectFacts = ProjectFacts()
    ends_only: bool = False
    for_a_watch: bool = False
    # With a `git:` end, only the repository can tell.
    good_is_newer: bool | None = None
    # (good, bad) as they were asked, once `git:` refs have been replaced by their commits.
    asked_ends: tuple[str | None, str] | None = None
    # Those of `requirements` that the user gave, and not the repro. None in formats 0002 and 0003.
    typed_requirements: tuple[str, ...] | None = None
    # The words that named the repro on a terminal. They are only for the commands that reports offer.
    typed_repro: tuple[str, ...] = ()
    # Paths of the project that the repro cannot read, and whether its code names each. They are only for advice.
    left_out: dict[str, bool] = {}
    # Between two locks: of the repro without its lists of dependencies. It is only for reusing runs.
    code_digest: str = ""

    @property
    def lets_better_pass(self) -> bool:
        """A check and a watch ask whether the new version is bad, where `run` is told that it is."""
        return self.gate or self.ends_only or self.for_a_watch

    @property
    def has_unresolved_ends(self) -> bool:
        return self.has_git_end and self.good_is_newer is None

    @property
    def finds_fix(self) -> bool:
        if self.has_git_end:
            return bool(self.good_is_newer)
        return not self.locks and self.good is not None and Version(self.good) > Version(self.bad)

    @property
    def measures_cost(self) -> bool:
        """Time and memory depend on what else the node does, so such trials run alone and are never reused."""
        return self.judge in ("time", "memory")

    @property
    def has_patterns(self) -> bool:
        return bool(self.bad_if or self.good_if)

    @property
    def varies_seed(self) -> bool:
        return self.judge in ("auto", "crash", "metric")


def parse(model: type[M], values: Mapping[str, Any]) -> M:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        field = str([*problem["loc"], "options"][0]).replace("requirements", "with")
        raise InputError(f"{field}: {problem['msg'].removeprefix('Value error, ')}.", field) from None
