"""Shell commands that repeat a trial without Bisector, pasted in the folder of the repro."""

import shlex
from collections.abc import Sequence

from bisector.spec import Spec
from bisector.trial import Recipe, Trial

_TORCH_INDEX = "BISECTOR_TORCH_INDEX_URL"


def lock_text(recipe: Recipe) -> str:
    lines = [f"# Python {recipe.python}", *(f"# repair: {repair}" for repair in recipe.repairs)]
    lines += [f"# {source.package} is replaced by its commit {source.sha}" for source in recipe.sources]
    return "\n".join([*lines, *recipe.pins]) + "\n"


def commands(spec: Spec, command: Sequence[str], trial: Trial, recipe: Recipe) -> str:
    """They hold no comment, which zsh would take for a command."""
    folder = f"env-{trial.release}".replace(":", "-")
    install = ["uv", "pip", "install", "--python", folder, "--no-deps"]
    build = ["--torch-backend", recipe.torch_build] if recipe.torch_build and not spec.nightly else []
    # The index's address is the operator's, and may hold a login.
    nightlies = "".join(
        f' --find-links "${{{_TORCH_INDEX}?set {_TORCH_INDEX} first}}/nightly/cpu/{name}/"'
        for name, version in recipe.versions.items()
        if spec.nightly and ".dev" in version
    )
    lines = [
        f"uv venv --python {recipe.python} --clear {folder}",
        shlex.join([*install, *build, *recipe.pins]) + nightlies,
    ]
    lines += [shlex.join([*install, f"git+{source.address}@{source.sha}"]) for source in recipe.sources]
    if spec.project.installs:
        lines.append(shlex.join([*install, "-e", "."]))
    variables = [f'PATH="$PWD/{folder}/bin:$PATH"']
    if spec.project.roots:
        roots = ('"$PWD"' if root == "." else f'"$PWD"/{shlex.quote(root)}' for root in spec.project.roots)
        variables.append(f"PYTHONPATH={':'.join(roots)}")
    variables += [f"PYTHONHASHSEED={trial.seed}", f"BISECTOR_SEED={trial.seed}"]
    # The values of --env may be secrets, and reports get pasted in public. The shell names one that is not set.
    variables += [f'{name}="${{{name}?set {name} first}}"' for name in spec.env]
    return "\n".join([*lines, " ".join([*variables, shlex.join(command)])])
