"""Python source as people save and paste it."""

import ast
import json
import re
import textwrap
import warnings
from importlib.util import decode_source
from itertools import islice

from bisector.errors import InputError

# A syntax tree takes up to 1 kB a token, so longer source is run as it is, unparsed.
MAX_PARSED_CHARACTERS = 2 * 10**6
_MAX_PARSED_TOKENS = 150_000
# Strings count too, since they may hold code.
_TOKEN = re.compile(r"\w+|[^ \t]")
_PROMPT = re.compile(r"\s*(>>>|In \[\d+\]:)( |$)")
_CONTINUATION = re.compile(r"\s*\.\.\.:?( |$)")
_CODING = re.compile(r"\A((?:.*\n)??[ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+")


def decode(content: bytes, name: str, *, keep_crlf: bool = False) -> str:
    """UTF-8, UTF-16 or UTF-32, as text with plain newlines."""
    try:
        return _plain(content.decode(json.detect_encoding(content)), name, keep_crlf)
    except UnicodeError as error:
        raise _unreadable(name, error) from None


def decode_python(content: bytes, name: str) -> str:
    """As `decode`, but a coding line counts, as it does for Python itself."""
    if json.detect_encoding(content) != "utf-8":
        return decode(content, name)
    try:
        return _plain(decode_source(content), name)
    except (UnicodeError, SyntaxError, LookupError) as error:
        raise _unreadable(name, error) from None


def _plain(text: str, name: str, keep_crlf: bool = False) -> str:
    if "\0" in text:
        raise InputError(
            f"{name} is not text: it holds a NUL byte. Save it as UTF-8, or pass a folder or a zip.", "repro"
        )
    # A DOS end-of-file mark may follow the text.
    return re.sub(r"\r(?!\n)" if keep_crlf else r"\r\n?", "\n", text).lstrip("\ufeff").rstrip("\x1a")


def _unreadable(name: str, error: Exception) -> InputError:
    cause = str(error)
    if isinstance(error, UnicodeDecodeError):
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"line {line} has the byte 0x{error.object[error.start]:02x}"
    return InputError(
        f"{name} is not text in the encoding UTF-8 ({cause}). Save it as UTF-8, or start a script with a line such as "
        "`# coding: cp1251`.",
        "repro",
    )


def is_too_long(code: str) -> bool:
    if len(code) <= _MAX_PARSED_TOKENS:
        return False
    return len(code) > MAX_PARSED_CHARACTERS or any(islice(_TOKEN.finditer(code), _MAX_PARSED_TOKENS, None))


def parse(code: str, *, compiling: bool = False) -> ast.Module:
    """`compiling` also finds what only the compiler refuses, such as a `return` outside a function."""
    if is_too_long(code):
        raise SyntaxError("too long to parse")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            if compiling:
                compile(code, "<repro>", "exec", dont_inherit=True)
            return ast.parse(code)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "too deeply nested") from None


def parses(code: str) -> bool:
    try:
        parse(code)
    except SyntaxError:
        return False
    return True


def declaring_utf8(code: str) -> str:
    """The text is saved as UTF-8 whatever it came in, so a coding line has to say that."""
    return _CODING.sub(r"\1utf-8", code, count=1)


def tidy(code: str) -> str:
    """Undo what pasting does, keeping line numbers. Code that parses is left as it is."""
    code = declaring_utf8(code)
    lines = code.split("\n")
    if parses(code) and not any(_PROMPT.match(line) for line in lines[:1]):
        return code
    code = re.sub(r"(?m)^[ \xa0]+|\xa0+$", lambda found: found[0].replace("\xa0", " "), code)
    if not parses(code := textwrap.dedent(code)) and any(_PROMPT.match(line) for line in lines):
        code = "\n".join(_typed(line) for line in code.split("\n"))
    return code if parses(code) or not parses(plain := code.replace("\xa0", " ")) else plain


def is_prompt(line: str) -> bool:
    return bool(_PROMPT.match(line))


def _typed(line: str) -> str:
    """What was typed on a line of an interactive session; output lines become blank."""
    prompt = _PROMPT.match(line) or _CONTINUATION.match(line)
    return line[prompt.end() :] if prompt else ""
