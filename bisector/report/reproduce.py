"""Shell commands that repeat a trial without Bisector."""

import shlex
from collections.abc import Sequence

from bisector.spec import Spec
from bisector.trial import Recipe, Trial


def lock_text(recipe: Recipe) -> str:
    lines = [f"# Python {recipe.python}", *(f"# repair: {repair}" for repair in recipe.repairs), *recipe.pins]
    return "\n".join(lines) + "\n"


def commands(spec: Spec, command: Sequence[str], trial: Trial, recipe: Recipe) -> str:
    folder = f"env-{trial.release}"
    build = ["--torch-backend", recipe.torch_build] if recipe.torch_build and not spec.nightly else []
    install = ["uv", "pip", "install", "--python", folder, "--no-deps", *build, *recipe.pins]
    # The values of --env may be secrets, and reports get pasted in public.
    variables = "".join(f'{name}="${name}" ' for name in spec.env)
    run = f'PATH="$PWD/{folder}/bin:$PATH" BISECTOR_SEED={trial.seed} {variables}{shlex.join(command)}'
    return "\n".join([f"uv venv --python {recipe.python} {folder}", shlex.join(install), run])
