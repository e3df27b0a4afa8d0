"""What a repro imports, and the packages behind those imports.

Only names in the table are installed: an import's name on an index may belong to anyone.
"""

import ast
import posixpath
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from bisector.errors import InputError
from bisector.repro import source
from bisector.repro.bundle import Repro

_SAME_NAME = """accelerate albumentations datasets deepspeed diffusers einops evaluate fastai gym gymnasium h5py imageio
    jax joblib keras kornia librosa lightgbm lightning matplotlib mlflow networkx nltk numba numpy omegaconf onnx
    onnxruntime optuna packaging pandas peft plotly polars psutil pyarrow pydantic pytest requests rich safetensors
    scipy seaborn sentencepiece setuptools six statsmodels sympy tensorboard tensorflow timm tokenizers torch torchaudio
    torchinfo torchmetrics torchtext torchvision tqdm transformers wandb xgboost click"""
PACKAGES = {name: name for name in _SAME_NAME.split()} | {
    "IPython": "ipython",
    "PIL": "pillow",
    "absl": "absl-py",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "huggingface_hub": "huggingface-hub",
    "hydra": "hydra-core",
    "ignite": "pytorch-ignite",
    "lightning_fabric": "pytorch-lightning",
    "mpl_toolkits": "matplotlib",
    "pkg_resources": "setuptools",
    "pl_bolts": "lightning-bolts",
    "pylab": "matplotlib",
    "pytorch_lightning": "pytorch-lightning",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "tensorboardX": "tensorboardx",
    "torch_geometric": "torch-geometric",
    "typing_extensions": "typing-extensions",
    "yaml": "pyyaml",
}
_MOST_PARSED_FILES = 300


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
    while pending and len(seen) < _MOST_PARSED_FILES:
        path = pending.pop()
        if path in seen:
            continue
        seen.add(path)
        try:
            found = list(_imports(source.parse(source.decode(repro.files[path], path)), False))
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


def _imports(node: ast.AST, optional: bool) -> Iterator[tuple[str, list[str], bool]]:
    if isinstance(node, ast.Import):
        yield from ((alias.name, [], optional) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield "." * bool(node.level) + (node.module or ""), [alias.name for alias in node.names], optional
    elif isinstance(node, ast.Try):
        caught = " ".join(ast.unparse(handler.type) if handler.type else "Exception" for handler in node.handlers)
        optional = optional or any(name in caught for name in ("ImportError", "ModuleNotFoundError", "Exception"))
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _imports(child, optional)
