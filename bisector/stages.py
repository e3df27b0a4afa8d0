"""The stages of each kind of bisection, in order. `context.py` has their shape, and `engine.py` calls them."""

from bisector.context import Stage
from bisector.explain.commits import find_commit
from bisector.explain.diagnosis import diagnose
from bisector.explain.lines import find_lines
from bisector.explain.packages import find_package
from bisector.explain.pins import find_pin
from bisector.explain.safe_lock import find_safe_lock
from bisector.explain.since import recheck
from bisector.search.conclusion import search_range
from bisector.search.ends import compare_ends
from bisector.search.prefix import choose_prefix
from bisector.search.setup import resolve_git_ends, set_up

_SEARCH: list[Stage] = [set_up, choose_prefix, compare_ends, search_range]
RELEASES: list[Stage] = [*_SEARCH, find_package, find_commit, find_lines, diagnose, recheck]
LOCKS: list[Stage] = [*_SEARCH, find_pin, find_safe_lock, find_commit, find_lines, diagnose, recheck]
GIT_ENDS: list[Stage] = [resolve_git_ends, *RELEASES]
