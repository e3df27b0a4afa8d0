"""conda's packages as those of the index, and the file that `conda env export` writes."""

import re

from bisector.locks import requirements
from bisector.locks.collector import Collector
from bisector.locks.lock import Reason

DEPENDENCIES = re.compile(r"dependencies:\s*(#.*)?$")
_ITEM = re.compile(r"""(\s*)-\s+(["']?)(.*?)\2(?:\s+#.*)?\s*""")
_SPECIFICATION = re.compile(r"(?:\S+::)?([\w.-]+)(?:\s*(==?)\s*(\w[\w.!+]*)(?:[= ]([\w.+*]+))?|\s*([\s<>=!~].*))?")
_PYTHON_BUILD = re.compile(r"(^|_|\d)py(\d|h|_|pi_|\*)|<pip>")
# With no build to tell, these are known not to be Python packages. The index has strangers' under some of the names.
_NOT_PYTHON = re.compile(
    r"_.*|lib(?!rosa|cst|tmux|sass|clang$).*|(ld_impl|binutils|gcc|gxx|sysroot|xorg|font|aws-c|qt|cuda|intel-|mkl).*"
    r"|blas|bzip2|ca-certificates|cudnn|expat|ffmpeg|freetype|giflib|gmp|gnutls|icu|jpeg|krb5|lame|lcms2|lerc|lz4-c"
    r"|llvm-openmp|mpc|mpfr|nccl|ncurses|nettle|openh264|openjpeg|openssl|python_abi|pytorch-(cuda|mutex)|cpuonly"
    r"|readline|snappy|sqlite|tbb|tk|tzdata|xz|yaml|zeromq|zlib|zstd"
)
_NAMES = {
    "pytorch": "torch",
    "torchtriton": "triton",
    "matplotlib-base": "matplotlib",
    "numpy-base": "numpy",
    "seaborn-base": "seaborn",
    "msgpack-python": "msgpack",
    "brotli-python": "brotli",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
    "python-graphviz": "graphviz",
    "python-fastjsonschema": "fastjsonschema",
    "pytables": "tables",
    "py-xgboost": "xgboost",
    "dask-core": "dask",
}


def add(found: Collector, name: str, version: str, build: str | None) -> None:
    name = name.lower()
    if name == "python":
        found.python = ".".join(version.split(".")[:2])
    elif not _PYTHON_BUILD.search(build.lower()) if build else _NOT_PYTHON.fullmatch(name):
        found.skip(f"{name} {version}", Reason.NOT_PYTHON, name)
    else:
        found.add(_NAMES.get(name, name), version)


def read_environment(lines: list[str], found: Collector) -> None:
    own, from_pip = _items(lines, found)
    # What pip installed lies on top of conda's package of the same name.
    requirements.read(from_pip, found)
    # In a file that was written by hand, `numpy=1.26` is any 1.26.x. An export gives Python's version in full.
    is_export = any(re.match(r"(\S+::)?python=\d+\.\d+\.\d", text) for _, text in own)
    for found.line, text in own:
        if not (parts := _SPECIFICATION.fullmatch(text)):
            raise ValueError(f"{text[:80]!r} is not a package such as numpy=1.26.4")
        name, sign, version, build, limit = parts.groups()
        if version and (is_export or build or sign == "==" or version.count(".") > 1 or name.lower() == "python"):
            add(found, name, version, build)
        elif _NOT_PYTHON.fullmatch(name.lower()):
            found.skip(text, Reason.NOT_PYTHON, name)
        elif name.lower() != "python":
            name = _NAMES.get(name.lower(), name)
            specifier = f"=={version}.*" if version else re.sub(r"^\s*=?(?=\d)", "==", limit or "")
            found.skip(f"{name}{specifier}", Reason.NOT_EXACT, name)


def _items(lines: list[str], found: Collector) -> tuple[list[tuple[int, str]], list[str]]:
    """conda's own with their lines, and the file with all but pip's blanked."""
    start = next(number for number, line in enumerate(lines, 1) if DEPENDENCIES.match(line))
    own, from_pip, pip_depth = [], [""] * len(lines), None
    for found.line, line in enumerate(lines[start:], start=start + 1):
        if re.match(r"\w+:", line):
            break
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not (item := _ITEM.fullmatch(line)):
            raise ValueError(f"{line.strip()[:80]!r} is not an item of the list of dependencies")
        if pip_depth is not None and len(item[1]) > pip_depth:
            from_pip[found.line - 1] = item[3]
        elif item[3] == "pip:":
            pip_depth = len(item[1])
        else:
            own.append((found.line, item[3]))
    return own, from_pip
