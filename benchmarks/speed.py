"""This tree, an earlier commit and `git bisect run` with uv, side by side. It needs 20 GB of disk."""

import argparse
import sys

from benchmarks.against_git_bisect import crashes, heavy_dependency, max_steps, short_training
from benchmarks.own_costs import demo, floods, full_cache, large_project, planning
from benchmarks.product import Product, at_commit

_WITH_THE_PEER = crashes, max_steps, heavy_dependency, short_training
PARTS = {part.__name__: part for part in (*_WITH_THE_PEER, floods, planning, demo, full_cache, large_project)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="15b921c", metavar="COMMIT")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    chosen, missed = parser.parse_args(), False
    print(f"| Work | This tree | {chosen.against} | git bisect | Target | |\n" + "|---" * 6 + "|")
    with at_commit(chosen.against) as earlier:
        for row in (row for name in chosen.only for row in PARTS[name]([Product(), earlier])):
            missed |= not row.met
            cells = row.work, row.ours, row.earlier, row.peer, row.target, "met" if row.met else "**missed**"
            print("|", " | ".join(cells), "|", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
