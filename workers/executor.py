"""Turning a claimed row into its result. Knows nothing of queues or leases."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from bisector.errors import MachineError
from bisector.index.client import Index
from bisector.job import Job, Result
from bisector.repro.bundle import Repro
from bisector.settings import Settings
from bisector.spec import BAD_LOCK
from bisector.trial import RUN_GENERATION, Answer, Failure, Lookup, Observation, Recipe, Setup, Trial
from workers.commits import checkouts
from workers.commits.tools import Tools
from workers.early_downloads import EarlyDownloads
from workers.environments import homes, overlays, projects
from workers.environments.bytecode import Bytecode
from workers.environments.installer import Environments
from workers.environments.lock_recipes import LockRecipes
from workers.environments.recipes import Recipes, release_of
from workers.environments.repairs import repairs_for_run
from workers.environments.trial_recipes import for_trial
from workers.execution import data, devices, disk, node_lock, ports
from workers.execution.devices import Card, with_cards
from workers.execution.layout import Layouts
from workers.execution.runner import Resources, run_trial
from workers.execution.scratch import scratch
from workers.execution.task import DeclinedError, InputsChangedError, Task, UntestableError
from workers.execution.venv import Venv
from workers.import_checks import ImportChecks
from workers.prefetch import Beside, Prefetcher

_CARD_CHECK = "import torch; x = torch.ones(8, 8, device='cuda'); assert (x @ x + 1).sum().item() == 576"


class Executor:
    def __init__(self, settings: Settings, cards: Sequence[Card], side_by_side: int = 1) -> None:
        """`side_by_side` is the most trials that a bisection with one slot may run on idle cores."""
        self._settings, self._cards, self._side_by_side = settings, cards, side_by_side
        self._index = Index(settings)
        self._environments = Environments(settings, self._index)
        self._recipes = Recipes(settings, self._environments, cards)
        self._locks = LockRecipes(self._index, self._environments, self._recipes)
        self._working_cards: set[Recipe] = set()
        self._layouts = Layouts(settings)
        self._data = data.DataChecker(settings)
        self._import_checks = ImportChecks()
        self._prefetcher = Prefetcher(self._build_ahead)

    def stop(self) -> None:
        self._prefetcher.stop()
        self._layouts.close()

    def execute(self, job: Job, repro: Repro, task: Task) -> Result:
        """It raises where the machine or a change of inputs may have decided the result, so that none is stored."""
        self._check_inputs(job)
        result = self._execute(job, repro, task)
        self._check_inputs(job)
        summary = result.summary
        disk.check_room(self._settings.folder())
        if isinstance(summary, Answer) or summary.status == "unbuildable":
            problem = summary.problem if isinstance(summary, Answer) else str(summary.failure)
            disk.check_failure(self._settings.folder(), problem)
        return result

    def _check_inputs(self, job: Job) -> None:
        if isinstance(job.request, Lookup) and job.request.kind in ("ends", "setup"):
            return
        if job.setup.generation != RUN_GENERATION:
            raise InputsChangedError("Another version of Bisector, which reads runs differently, began this")
        self._data.check(job)

    def _execute(self, job: Job, repro: Repro, task: Task) -> Result:
        with node_lock.share(self._settings, task):
            requirements, notes = projects.requirements(self._settings, job, repro, task)
            job = replace(job, spec=job.spec.model_copy(update={"requirements": requirements}))
            if isinstance(job.request, Lookup):
                return Result(self._look_up(job, job.request, repro, notes, task))
        trial = job.request
        if job.spec.locks and trial.recipe is None:
            return self._run(job, trial, job.setup.locks[trial.release == BAD_LOCK], repro, task)
        given = trial.recipe or job.recipe
        checked = given is not None or not self._import_checks.may_wait(job)
        result = self._run(job, trial, given, repro, task, checked=checked)
        if not checked and (recipe := self._checked_afterwards(job, result, task)):
            result = self._run(job, trial, recipe, repro, task)
        # An environment that the explanation composed is run exactly as it is.
        while trial.recipe is None and (recipe := self._repaired(job, result, task)):
            result = self._run(job, trial, recipe, repro, task)
        self._import_checks.learn(job, result)
        return result

    def _checked_afterwards(self, job: Job, result: Result, task: Task) -> Recipe | None:
        """A recipe to run the trial again in, if the import check that was put off gives another."""
        run = result.summary
        assert isinstance(run, Observation)
        if run.status == "declined" or run.loans or release_of(job, run.trial.release).source:
            return None
        if run.recipe and result.imported_all:
            self._recipes.accept(job, run.trial.release, run.recipe)
            return None
        with node_lock.share(self._settings, task), contextlib.suppress(UntestableError):
            recipe = self._recipes.recipe(job, run.trial.release, task)
            return recipe if recipe != run.recipe else None
        return None

    def _repaired(self, job: Job, result: Result, task: Task) -> Recipe | None:
        """A recipe to run the trial again in, if it failed on a known gap in what the releases declare."""
        run = result.summary
        if not isinstance(run, Observation) or run.status != "failed" or not run.failure or not run.recipe:
            return None
        with node_lock.share(self._settings, task):
            return self._recipes.repaired(job, run.trial.release, run.recipe, repairs_for_run(str(run.failure)), task)

    def _run(
        self, job: Job, trial: Trial, recipe: Recipe | None, repro: Repro, task: Task, *, checked: bool = True
    ) -> Result:
        started = time.monotonic()
        try:
            with contextlib.ExitStack() as held:
                quietly = repro.habits.reads_the_clock
                beside = held.enter_context(self._prefetcher.beside(job, trial, task, quietly=quietly))
                started -= beside.seconds_built_ahead
                with node_lock.share(self._settings, task):
                    recipe = recipe or for_trial(self._recipes, self._index, job, trial, task, checked=checked)
                    if trial.resolve_for:
                        recipe = self._locks.resolved_for(job, recipe, trial.resolve_for, task)
                    venv = held.enter_context(self._venv(job, trial, recipe, task))
                    installation = projects.installation(self._settings, job, repro, recipe.python, task)
                build_seconds = round(time.monotonic() - started, 3)
                cards = held.enter_context(devices.reserve(self._settings, self._cards, job.spec.gpus, task))
                self._check_cards(venv, recipe, cards, task)
                mounts = data.mounts(self._settings, job.spec, job.local)
                resources = Resources(cards, mounts, None, installation, self._side_by_side)
                run = partial(self._run_in, job, trial, recipe, repro, venv, resources, beside, task)
                result = ports.run_apart(self._settings, job.spec, task, run)
        except UntestableError as error:
            failure = Failure("build", str(error))
            result = Result(Observation(trial, "unbuildable", failure), log=str(error).encode())
            build_seconds = round(time.monotonic() - started, 3)
        except DeclinedError as error:
            result = Result(Observation(trial, "declined", Failure("download", str(error))), log=str(error).encode())
            build_seconds = round(time.monotonic() - started, 3)
        assert isinstance(result.summary, Observation)
        costs = replace(result.summary, recipe=recipe, build_seconds=build_seconds, fetched=task.fetched)
        return replace(result, summary=costs)

    def _run_in(
        self,
        job: Job,
        trial: Trial,
        recipe: Recipe,
        repro: Repro,
        venv: Venv,
        resources: Resources,
        beside: Beside,
        task: Task,
    ) -> Result:
        settings, spec = self._settings, job.spec
        with homes.home_for(settings, job, trial, recipe, task) if spec.network else contextlib.nullcontext() as home:
            resources = replace(resources, downloads=home.folder if home else None)
            with node_lock.share(settings, task, alone=spec.measures_cost):
                beside.run_began = time.monotonic()
                run = partial(run_trial, settings, spec, repro, trial, venv, resources, self._layouts, task)
                result, bytecode = run(), Bytecode(settings, venv, recipe.python, spec.package)
                if result.uncompiled and not trial.overlay and bytecode.compile_missed(result.uncompiled, task):
                    # Compiling took a part of its time, which would be held against this release.
                    result = run() if spec.measures_cost else result
            if home and isinstance(result.summary, Observation):
                home.set_complete(result.summary.status == "passed")
        return result

    def _build_ahead(self, job: Job, trial: Trial, task: Task) -> None:
        with node_lock.share(self._settings, task):
            # By the time that any release but an end runs, the ends' runs will have told whether it needs a check.
            checked = not self._import_checks.may_wait(job, before_any_run=trial.purpose != "ends")
            recipe = for_trial(self._recipes, self._index, job, trial, task, checked=checked)
            with self._use(job, replace(recipe, sources=()), task):
                pass

    @contextlib.contextmanager
    def _use(self, job: Job, recipe: Recipe, task: Task) -> Iterator[Venv]:
        version = recipe.versions.get(job.spec.package, "").partition("+")[0]
        with (
            self._environments.use(replace(recipe, sources=()), f"{job.spec.package}=={version}", task) as pinned,
            checkouts.checked_out(self._settings, pinned, recipe, task) as venv,
        ):
            yield venv

    @contextlib.contextmanager
    def _venv(self, job: Job, trial: Trial, recipe: Recipe, task: Task) -> Iterator[Venv]:
        with self._use(job, recipe, task) as venv:
            if trial.overlay is None:
                Bytecode(self._settings, venv, recipe.python, job.spec.package).compile_likely(task)
                yield venv
                return
            with (
                self._use(job, trial.overlay.donor, task) as donor,
                overlays.overlaid(self._settings, venv, donor, trial.overlay) as mixture,
            ):
                yield mixture

    def _check_cards(self, venv: Venv, recipe: Recipe, cards: Sequence[Card], task: Task) -> None:
        """With a real operation: a build without kernels for the card still says that CUDA is available."""
        if not cards or "torch" not in recipe.versions or recipe in self._working_cards:
            return
        task.activity = "checking the GPU"
        with scratch(self._settings) as folder:
            code, output = venv.run(self._settings, task, with_cards(venv.jail(folder), cards), ["-c", _CARD_CHECK])
        if code != 0:
            errors = [line for line in output.splitlines() if "Error" in line] or [f"exit {code}"]
            if "out of memory" in output or "busy or unavailable" in output:
                raise MachineError(f"The {cards[0].name} is in use by something else: {errors[-1]}")
            raise UntestableError(f"torch {recipe.versions['torch']} cannot run on {cards[0].name}: {errors[-1][:300]}")
        self._working_cards.add(recipe)

    def _set_up(self, job: Job, repro: Repro, task: Task) -> Setup:
        if job.spec.locks:
            return self._locks.setup(job, task)
        # A build would still be going on beside the first run, and change its times.
        if job.spec.measures_cost or repro.habits.reads_the_clock:
            return self._recipes.setup(job, task)
        return EarlyDownloads(self._recipes, self._prefetcher, self._build_ahead, job).during_the_setup(task)

    def _look_up(self, job: Job, lookup: Lookup, repro: Repro, notes: Sequence[str], task: Task) -> Answer:
        if lookup.kind == "setup":
            setup = self._set_up(job, repro, task)
            setup = replace(setup, notes=(*notes, *setup.notes), generation=RUN_GENERATION)
            return Answer(lookup, setup=self._data.recorded_in(setup, job))
        # Only an explanation needs these, and every command would pay for their import.
        from workers.commits import lookups
        from workers.diagnosis import inquiries
        from workers.diagnosis.bench import Bench
        from workers.environments.safe_locks import SafeLocks

        tools = Tools(self._settings, self._index, self._environments, self._recipes)
        if lookup.kind in lookups.KINDS:
            return lookups.answer(tools, job, lookup, task)
        if lookup.inquiry:
            return inquiries.answer(Bench(tools, job, repro, task, self._cards, partial(self._use, job)), lookup)
        if lookup.kind == "releases":
            versions = sorted(self._index.files(lookup.package))
            return Answer(lookup, releases=tuple(str(v) for v in versions if not v.is_prerelease))
        assert lookup.old and lookup.new
        if lookup.kind == "safe_lock":
            safe_locks = SafeLocks(self._settings, self._index, self._environments.resolver)
            return Answer(lookup, safe_lock=safe_locks.write(job.spec, lookup.old, lookup.new, task))
        try:
            with self._use(job, lookup.old, task) as old, self._use(job, lookup.new, task) as new:
                task.activity = "comparing files"
                if lookup.kind == "requirements":
                    declared = overlays.declared_requirements
                    return Answer(lookup, requirements=declared(old, lookup.old) | declared(new, lookup.new))
                return Answer(lookup, difference=overlays.difference(old, new, lookup.package, set(lookup.paths)))
        except UntestableError:
            return Answer(lookup)
