"""What a repro imports, and the packages behind those imports.

No package is installed for having an import's name, since on an index that name may belong to anyone.
"""

import ast
import posixpath
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePosixPath

from bisector.errors import InputError
from bisector.repro import source
from bisector.repro.bundle import Repro

_SAME_NAME = """accelerate albumentations datasets deepspeed diffusers einops evaluate fastai gym gymnasium h5py imageio
    jaxlib flax optax jsonargparse
    jax joblib keras kornia librosa lightgbm lightning matplotlib mlflow networkx nltk numba numpy omegaconf onnx
    onnxruntime optuna packaging pandas peft plotly polars psutil pyarrow pydantic pytest requests rich safetensors
    scipy seaborn sentencepiece setuptools six statsmodels sympy tensorboard tensorflow timm tokenizers torch torchaudio
    torchinfo torchmetrics torchtext torchvision tqdm transformers wandb xgboost click
    bitsandbytes botorch captum catboost equinox geoopt gpytorch monai numpyro opacus pymc skorch spacy tensordict
    tensorly torchdata torchdiffeq torchrl torchsde torchsummary trl webdataset xarray"""
PACKAGES = {name: name for name in _SAME_NAME.split()} | {
    "IPython": "ipython",
    "PIL": "pillow",
    "absl": "absl-py",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "haiku": "dm-haiku",
    "huggingface_hub": "huggingface-hub",
    "hydra": "hydra-core",
    "ignite": "pytorch-ignite",
    "lightning_fabric": "pytorch-lightning",
    "lightning_utilities": "lightning-utilities",
    "ml_collections": "ml-collections",
    "mpl_toolkits": "matplotlib",
    "open_clip": "open-clip-torch",
    "opt_einsum": "opt-einsum",
    "pkg_resources": "setuptools",
    "pl_bolts": "lightning-bolts",
    "pylab": "matplotlib",
    "pyro": "pyro-ppl",
    "pytorch_forecasting": "pytorch-forecasting",
    "pytorch_lightning": "pytorch-lightning",
    "pytorch_metric_learning": "pytorch-metric-learning",
    "sb3_contrib": "sb3-contrib",
    "segmentation_models_pytorch": "segmentation-models-pytorch",
    "sentence_transformers": "sentence-transformers",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "stable_baselines3": "stable-baselines3",
    "tensorboardX": "tensorboardx",
    "tensorflow_probability": "tensorflow-probability",
    "torch_geometric": "torch-geometric",
    "typing_extensions": "typing-extensions",
    "umap": "umap-learn",
    "yaml": "pyyaml",
}
_MOST_PARSED_FILES = 300
_RUN_UNASKED = ("__init__.py", "conftest.py")
_IMPORT_LINE = re.compile(r"(?m)^(?:import [\w., ]{1,200}+(?=[#;]|$)|from [\w.]{1,200} import \w+)")


@dataclass
class Imports:
    """Dotted names of third-party modules. Optional ones sit in a `try` that catches ImportError."""

    required: set[str] = field(default_factory=set)
    optional: set[str] = field(default_factory=set)


def package_of(module: str) -> str | None:
    return "tensorboard" if module.startswith("torch.utils.tensorboard") else PACKAGES.get(module.partition(".")[0])


def find_imports(repro: Repro) -> Imports:
    """Of the entry script and the project's modules that it reaches; of every script if the entry is unknown."""
    scripts = [path for path in repro.files if path.endswith(".py")]
    local = {part.removesuffix(".py") for path in scripts for part in path.split("/")}
    imports = Imports()
    seen: set[str] = set()
    pending = [repro.entry] if repro.entry else list(scripts)
    if repro.entry:
        # Python runs the packages around a module, and pytest the conftest.py of each folder above a test.
        around = [parent / name for parent in PurePosixPath(repro.entry).parents for name in _RUN_UNASKED]
        pending += [str(path) for path in around if str(path) in repro.files and _is_run(path, repro)]
    while pending and len(seen) < _MOST_PARSED_FILES:
        path = pending.pop()
        if path in seen:
            continue
        seen.add(path)
        try:
            found = list(_imports(_tree(source.decode_python(repro.files[path], path)), False))
        except (SyntaxError, InputError, RecursionError):
            continue
        for module, names, optional in found:
            top = module.partition(".")[0]
            for dotted in (top, module, *(f"{module}.{name}" for name in names)):
                stem = "/" + dotted.replace("..", ".").strip(".").replace(".", "/")
                pending += [p for p in scripts if f"/{p}".endswith((f"{stem}.py", f"{stem}/__init__.py"))]
            beside = {posixpath.join(folder, top) for folder in ("", "src", posixpath.dirname(path))}
            own = any(p.removesuffix(".py") in beside or posixpath.dirname(p) in beside for p in scripts)
            if top and top not in sys.stdlib_module_names and not own and (top in PACKAGES or top not in local):
                (imports.optional if optional else imports.required).add(module)
    return imports


def _is_run(path: PurePosixPath, repro: Repro) -> bool:
    if path.name == "conftest.py":
        return "pytest" in repro.command[-1]
    return f"{repro.entry}" not in repro.command[-1]


def _tree(code: str) -> ast.Module:
    if source.is_too_long(code):
        code = "\n".join(line[0] for line in islice(_IMPORT_LINE.finditer(code), 1000))
    return source.parse(code)


def _imports(node: ast.AST, optional: bool) -> Iterator[tuple[str, list[str], bool]]:
    if isinstance(node, ast.Import):
        yield from ((alias.name, [], optional) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield (
            f".{node.module or ''}" if node.level else node.module or "",
            [alias.name for alias in node.names],
            optional,
        )
    elif isinstance(node, ast.Try):
        caught = " ".join(ast.unparse(handler.type) if handler.type else "Exception" for handler in node.handlers)
        optional = optional or any(name in caught for name in ("ImportError", "ModuleNotFoundError", "Exception"))
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _imports(child, optional)
