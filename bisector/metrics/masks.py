"""Tokens that say nothing of a release, known by their own form. What else varies by itself is found by measuring."""

import re
from datetime import datetime, timedelta
from functools import lru_cache

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_FORMS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\b0x[0-9a-fA-F]{5,}\b|(?<![\d.])(?:9[34]|1[2-4]\d)\d{12}(?![\d.])", "<address>"),
        (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<id>"),
        (r"(?<![\w/)\]])(?:/[\w.+@-]+){2,}/?", "<path>"),
        (rf"(?:\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? +)?{_MONTH} +\d\d? \d\d:\d\d:\d\d(?: \d{{4}})?", "<time>"),
        (r"(?<![\w.])v?\d+\.\d+\.\d+[\w.+]*", "<version>"),
        # How libraries spell a value is not the value.
        (r", grad_fn=<[^<>]*(?:<[^<>]*>)?>", ""),
        (r"\b(?:np|numpy)\.(?:float|u?int|complex|str|bytes)\w*\(([^()]*)\)", r"\1"),
        (r"\b(?:np|numpy)\.(True|False)_", r"\1"),
    )
]
_TIME_OF_DAY = re.compile(r"(?<![\d:])(\d\d?):(\d\d):(\d\d)(?:[.,]\d+)?(?![\d:])")
_MINUTE = re.compile(r"(?<![\d:])\d\d:\d\d(?![\d:])")
_SINCE_1970 = re.compile(r"(?<![\d.])(\d{10})(?:\d{3}){0,3}(?:\.\d+)?(?!\d)")
_DATE_FORMATS: tuple[str, ...] = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y_%m_%d",
    "%Y%m%d",
    "%m/%d/%Y",
    "%d/%m/%Y",
    "%d-%m-%Y",
    "%y%m%d",
    "%b%d",
)
_DATE_FORMATS += ("%d.%m.%Y", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y")
# A time of day is the clock's if it is within this many seconds of now, in any time zone.
_NEAR_SECONDS, _TIME_ZONE_STEP = 20, 1800


@lru_cache(maxsize=2)
def _dates_around(day: int) -> re.Pattern[str]:
    days = (datetime.fromordinal(day) + timedelta(days=shift) for shift in (-1, 0, 1))
    dates = "|".join(one.strftime(form) for one in days for form in _DATE_FORMATS)
    return re.compile(rf"(?<![\d.])(?:{dates})(?:[T _-]{{0,3}}\d\d(?:[:_-]?\d\d){{1,2}}(?:[.,]\d+)?)?(?!\d)")


def masked(line: str) -> str:
    for pattern, replacement in _FORMS:
        line = pattern.sub(replacement, line)
    return line.rstrip()


def without_the_clock(line: str, now: datetime, seconds_run: float) -> str:
    """With `<time>` for today's date, the present time and one that the run can have taken. Others may be results."""

    def time_of_day(found: re.Match[str]) -> str:
        seconds = 3600 * int(found[1]) + 60 * int(found[2]) + int(found[3])
        behind = (60 * now.minute + now.second - seconds) % _TIME_ZONE_STEP
        is_elapsed = len(found[1]) == 1 and seconds <= seconds_run + _NEAR_SECONDS
        return "<time>" if is_elapsed or (len(found[1]) == 2 and behind <= seconds_run + _NEAR_SECONDS) else found[0]

    def since_1970(found: re.Match[str]) -> str:
        return "<time>" if abs(int(found[1]) - now.timestamp()) < seconds_run + _NEAR_SECONDS else found[0]

    line = _dates_around(now.toordinal()).sub("<time>", line)
    if ":" in line:
        minutes = {f"{moment:%H:%M}" for moment in (now, now - timedelta(seconds=min(seconds_run, _NEAR_SECONDS)))}
        line = _MINUTE.sub(lambda found: "<time>" if found[0] in minutes else found[0], line)
    return _SINCE_1970.sub(since_1970, _TIME_OF_DAY.sub(time_of_day, line))
