"""Commits of packages with compiled code."""

import subprocess
import sysconfig

from tests.rig.bisecting import bisect, commit_only

EXTENSION = """#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "RATE", %d);
    return made;
}
"""
BACKEND = """import glob, subprocess, sysconfig, zipfile
def build_wheel(folder):
    subprocess.check_call(["cc", "-shared", "-fPIC", "-I" + sysconfig.get_path("include"), "fast.c", "-o", "fast.so"])
    info = "nativelib-0.dist-info/"
    with zipfile.ZipFile(folder + "/nativelib-0-py3-none-any.whl", "w") as wheel:
        wheel.write("fast.so", "nativelib/fast.so")
        for path in glob.glob("nativelib/*.py"):
            wheel.write(path)
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: nativelib\\nVersion: 0\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: py3-none-any\\n")
        wheel.writestr(info + "RECORD", "".join(name + ",,\\n" for name in wheel.namelist()))
"""


def test_compiled_code_is_built_only_when_asked_and_otherwise_blamed(machine, history, home, tmp_path):
    lib = history("nativelib")
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    # The sandbox keeps a build from writing this.
    escape = f"import contextlib\nwith contextlib.suppress(OSError): open({str(tmp_path / 'escaped')!r}, 'w')\n"
    lib.commit("Build", {"pyproject.toml": project, "backend.py": escape + BACKEND, "fast.c": EXTENSION % 1})

    def release(version):
        include = sysconfig.get_path("include")
        subprocess.run(
            ["cc", "-shared", "-fPIC", f"-I{include}", lib.path / "fast.c", "-o", tmp_path / "so"], check=True
        )
        lib.release(version, files=lib.files() | {"nativelib/fast.so": (tmp_path / "so").read_bytes()})

    release("1.0")
    in_python = lib.change("Double the rate (#1)", rate=2)
    lib.change("Relabel", rate=2, note="new")
    in_c = lib.commit("Double it in C (#2)", {"fast.c": EXTENSION % 2})
    release("2.0")

    found = bisect(machine, lib)
    assert (found.culprit.commit.suspects, found.culprit.commit.evidence) == ((in_python,), "blame")
    assert "By blame" in found.message and any("--build" in note for note in found.notes)
    assert "--build" in bisect(machine, lib, bad="git:main").message

    found = commit_only(machine, lib, "from nativelib import fast\nassert fast.RATE == 1", build=True)
    assert (found.culprit.commit.suspects, found.culprit.commit.evidence) == ((in_c,), "run")
    assert 0 < len(list((home / "builds").iterdir())) <= 4 and not (tmp_path / "escaped").exists()
