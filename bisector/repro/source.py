"""Python source as people save and paste it."""

import ast
import codecs
import io
import re
import textwrap
import tokenize
import warnings

from bisector.errors import InputError

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_PROMPT = re.compile(r"\s*(>>>|In \[\d+\]:)( |$)")
_CONTINUATION = re.compile(r"\s*\.\.\.:?( |$)")
_CODING = re.compile(r"^([ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+")


def decode(content: bytes, name: str) -> str:
    """Text with plain newlines."""
    encoding = next((encoding for bom, encoding in _BOMS if content.startswith(bom)), None)
    if encoding is None and len(content) >= 4 and b"\0" in content[:4]:
        encoding = "utf-16-be" if content[0] == 0 else "utf-16-le"
    if encoding is None:
        try:
            encoding = tokenize.detect_encoding(io.BytesIO(content).readline)[0]
        except SyntaxError:
            encoding = "utf-8"
    for candidate in (encoding, "cp1252"):
        try:
            text = content.decode(candidate)
        except (UnicodeError, LookupError):
            continue
        # A DOS end-of-file mark is all that may follow the text.
        if "\0" not in text:
            return re.sub(r"\r\n?", "\n", text).lstrip("\ufeff").rstrip("\x1a")
    raise InputError(f"{name} is not text. A repro is a script, a notebook, a report, a folder or a zip.", "repro")


def parse(code: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(code)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "too deeply nested") from None


def parses(code: str) -> bool:
    try:
        parse(code)
    except SyntaxError:
        return False
    return True


def tidy(code: str) -> str:
    """Undo what pasting does, keeping line numbers. Code that parses is left as it is."""
    # The text is saved as UTF-8 whatever it came in.
    lines = code.split("\n")
    code = "\n".join([_CODING.sub(r"\1utf-8", line) for line in lines[:2]] + lines[2:])
    if parses(code) and not any(_PROMPT.match(line) for line in lines[:1]):
        return code
    code = re.sub(r"(?m)^[ \xa0]+|\xa0+$", lambda found: found[0].replace("\xa0", " "), code)
    if not parses(code := textwrap.dedent(code)) and any(_PROMPT.match(line) for line in lines):
        code = "\n".join(_typed(line) for line in code.split("\n"))
    return code if parses(code) or not parses(plain := code.replace("\xa0", " ")) else plain


def _typed(line: str) -> str:
    """What was typed on a line of an interactive session; output lines become blank."""
    prompt = _PROMPT.match(line) or _CONTINUATION.match(line)
    return line[prompt.end() :] if prompt else ""
