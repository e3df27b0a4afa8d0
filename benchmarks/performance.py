"""Figures of speed and memory, beside their targets. `benchmarks.speed` compares with an earlier commit."""

import argparse
import sys

from benchmarks import dashboard, long_training, overheads, planning, service, simulated, stop_after
from benchmarks.targets import report

PARTS = {
    "long": long_training.rows,
    "stop_after": stop_after.rows,
    "simulated": simulated.rows,
    "overheads": overheads.rows,
    "planning": planning.rows,
    "service": service.rows,
    "dashboard": dashboard.rows,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    return report(row for name in parser.parse_args().only for row in PARTS[name]())


if __name__ == "__main__":
    sys.exit(main())
