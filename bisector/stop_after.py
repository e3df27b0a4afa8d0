"""What --stop-after takes: a number of steps, or a duration."""

import re

_MOST_STEPS = 10**12
_STEPS = re.compile(r"(\d+|\d{1,3}(?:[,_ ]\d{3})+)\s*(k?)\s*(?:steps?)?", re.ASCII)
_SECONDS = dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1)
_SECONDS |= dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60)
_SECONDS |= dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600)
_PART = r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*"


def stop_after(typed: object) -> int | str:
    """Steps as a number. A duration as text in one unit, such as `90s` or `5m`."""
    text = str(typed).strip().lower()[:100]
    if found := _STEPS.fullmatch(text):
        steps = int(re.sub(r"\D", "", found[1])) * (1000 if found[2] else 1)
        if 0 < steps <= _MOST_STEPS:
            return steps
    elif (total := round(seconds_of(text), 3)) > 0:
        unit = next((unit for unit in "hm" if not total % _SECONDS[unit]), "s")
        return f"{total / _SECONDS[unit]:.10g}{unit}"
    raise ValueError(f"{typed!r} is neither a number of steps, such as 200, nor a duration, such as 90s, 5m or 1h30m")


def seconds_of(duration: str) -> float:
    """0 if it is not a duration."""
    parts = re.findall(_PART, duration) if re.fullmatch(f"(?:{_PART})+", duration, re.ASCII) else []
    units = [_SECONDS.get(unit, 0) for _, unit in parts]
    return sum(float(number) * unit for (number, _), unit in zip(parts, units, strict=True)) if all(units) else 0
