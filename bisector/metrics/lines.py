"""Printed lines as tokens, and whether two numbers differ by more than rounding."""

import math
import re
from functools import lru_cache

# A unit may follow a number, but `3fa85f` is a word.
_NUMBER = r"(?<![\w.])[-+]?(?>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?![a-f]|[A-Za-z]{4}|[A-Za-z_]*\d)"
_NOT_FINITE = r"(?<![\w.])[-+]?(?i:nan|inf)\b"
_TOKEN = re.compile(rf"<\w+>|{_NUMBER}|{_NOT_FINITE}|\w+(?:\.\w+)*|\S")
_IS_NUMBER = re.compile(rf"{_NUMBER}|{_NOT_FINITE}")
# In a line's skeleton, this stands for any number.
ANY_NUMBER = "#"
# Smaller than this, a value is float32's rounding.
ROUNDING = 1e-6
RELATIVE_ROUNDING = 1e-3
# Rounding may flip the last digit that is shown, unless it is so coarse that it is most of what is shown.
_FINE_DIGIT = 2e-3


@lru_cache(maxsize=20_000)
def tokens(line: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(line))


def spans(line: str) -> list[tuple[int, int]]:
    """Where each token starts and ends."""
    return [found.span() for found in _TOKEN.finditer(line)]


@lru_cache(maxsize=50_000)
def is_number(token: str) -> bool:
    return bool(_IS_NUMBER.fullmatch(token))


def is_integer(token: str) -> bool:
    return token.lstrip("+-").isdigit()


def is_mask(token: str) -> bool:
    return len(token) > 2 and token[0] == "<"


@lru_cache(maxsize=20_000)
def skeleton(line: str) -> tuple[str, ...]:
    return tuple(ANY_NUMBER if is_number(token) else token for token in tokens(line))


def numbers(line: str) -> tuple[float, ...]:
    return tuple(float(token) for token in tokens(line) if is_number(token))


def last_digit(token: str) -> float:
    """The size of a number's last decimal: 0.01 for `0.25`. It is 0 if there is none."""
    digits, _, exponent = token.lower().partition("e")
    decimals = len(digits.partition(".")[2])
    return 10.0 ** (int(exponent or 0) - decimals) if decimals and len(exponent) < 4 else 0.0


def significant_digits(token: str) -> int:
    return len(re.sub(r"\D", "", token.lower().partition("e")[0]).strip("0"))


def flip_of(digit: float) -> float:
    """How far rounding can move a number whose last digit has this size."""
    return 1.01 * digit if digit < _FINE_DIGIT else 0.0


def is_rounding_error(one: float, other: float) -> bool:
    """Whether both are too small to be anything else, unless float64's rounding has become float32's."""
    small, large = sorted((abs(one), abs(other)))
    return large < ROUNDING and not 0 < 1e6 * small < large


def are_close(one: float, other: float, slack: float = 0.0) -> bool:
    if not (math.isfinite(one) and math.isfinite(other)):
        return repr(one) == repr(other)
    return abs(one - other) <= max(slack, RELATIVE_ROUNDING * max(abs(one), abs(other)))


def same_token(one: str, other: str) -> bool:
    # 1 and 1.0 differ in their type.
    if one == other or not (is_number(one) and is_number(other)) or is_integer(one) or is_integer(other):
        return one == other
    a, b = float(one), float(other)
    return are_close(a, b, flip_of(max(last_digit(one), last_digit(other)))) or is_rounding_error(a, b)


def same_line(one: str, other: str) -> bool:
    a, b = tokens(one), tokens(other)
    return len(a) == len(b) and all(map(same_token, a, b))
