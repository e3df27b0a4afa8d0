"""What a repro's source hints at. A false hint only costs time, so these err on that side."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_MOST_BYTES = 5 * 10**6
_CLOCK = re.compile(rb"perf_counter|process_time|monotonic|timeit|time\.time\b|from time import.*time|\.now\(")
_CHANCE = re.compile(rb"rand|seed|shuffle|uuid|secrets|thread|multiprocessing|concurrent|asyncio|num_workers", re.I)


@dataclass(frozen=True)
class Habits:
    """One that `reads_the_clock` may be judging speed, which other work on the machine would disturb."""

    reads_the_clock: bool
    takes_chances: bool


def habits_of(files: Mapping[str, bytes]) -> Habits:
    clock = chance = False
    left = _MOST_BYTES
    for source in (files[path] for path in files if path.endswith(".py")):
        if (left := left - len(source)) < 0:
            return Habits(True, True)
        clock, chance = clock or bool(_CLOCK.search(source)), chance or bool(_CHANCE.search(source))
    return Habits(clock, clock or chance)
