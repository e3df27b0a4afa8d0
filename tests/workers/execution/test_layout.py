"""The working folder of a large project, which goes from trial to trial."""

import os
import shutil

import pytest

from workers.execution.layout import Layouts
from workers.execution.scratch import scratch

FILES = {f"pkg{n % 3}/inner/m{n}.py": b"N = %d" % n for n in range(250)} | {"run.sh": b"#!/bin/sh"}


def rewrite_unseen(work):
    before = (path := work / "pkg0/inner/m0.py").stat()
    path.write_bytes(b"N = 9")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def swap_for_a_link(path, target):
    path.rename(target)
    path.symlink_to(target)


DEEDS = {
    "nothing": lambda work: None,
    "a checkpoint": lambda work: (work / "pkg1/last.ckpt").write_text("weights"),
    "very many files": lambda work: [(work / f"{n}.log").touch() for n in range(300)],
    "an edit that keeps size and time": rewrite_unseen,
    "a removed folder": lambda work: shutil.rmtree(work / "pkg2"),
    "a file moved over another": lambda work: (work / "pkg0/inner/m0.py").replace(work / "pkg0/inner/m3.py"),
    "other rights": lambda work: [(work / name).chmod(0o500) for name in ("run.sh", "pkg1")],
    "a folder turned into a link": lambda work: swap_for_a_link(work / "pkg1", work.parent / "elsewhere"),
    "the whole turned into a link": lambda work: swap_for_a_link(work, work.parent / "elsewhere"),
}


def seen(work):
    return {
        str(path.relative_to(work)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in work.rglob("*")
    }


@pytest.mark.parametrize("deed", DEEDS)
def test_nothing_that_a_trial_did_reaches_the_next(machine, tmp_path, deed):
    machine.values["home"] = tmp_path
    layouts, states = Layouts(machine.settings), []
    for _ in range(3):
        with scratch(machine.settings) as folder, layouts.laid_out("key", FILES, folder / "work"):
            states.append(seen(folder / "work"))
            DEEDS[deed](folder / "work")
    assert states[0] == states[1] == states[2]
    assert {name: content for name, (_, content) in states[2].items() if content} == FILES
    layouts.close()
    assert not list((tmp_path / "scratch").iterdir())


def test_an_untouched_file_is_not_written_again_and_another_project_gets_none_of_it(machine, tmp_path):
    machine.values["home"] = tmp_path
    layouts, changed = Layouts(machine.settings), []
    for key, files in [("one", FILES), ("one", FILES), ("other", FILES | {"run.sh": b"other"})]:
        with scratch(machine.settings) as folder, layouts.laid_out(key, files, folder / "work"):
            changed.append((folder / "work/run.sh").stat().st_ctime_ns)
            assert (folder / "work/run.sh").read_bytes() == files["run.sh"]
    assert changed[0] == changed[1] != changed[2]
    assert len(list((tmp_path / "scratch").glob("*/work"))) == 1
    layouts.close()
