"""A repro with options, from a JSON body or a form. Read by hand, so that the token is checked before the body."""

import contextlib
import json
import re
import zipfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO, Annotated, Any

from fastapi import Depends, Request
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.types import Message

from api import admission, reruns
from api.context import Parts, Service, Submitter
from api.lanes import SMALL_BYTES, spooled
from bisector.errors import InputError, TooLargeError
from bisector.repro import archive
from bisector.repro.bundle import Repro
from bisector.repro.files import Files
from bisector.repro.forms import Given, plain_name
from bisector.repro.intake import Question
from bisector.repro.limits import MAX_FILE_BYTES, Allowance
from bisector.repro.revision import revised
from bisector.repro.source import decode
from bisector.repro.titles import name_for
from bisector.spec import Options, Text, parse
from bisector.store import advance, bisections, repros
from bisector.store.tables import BisectionRow
from bisector.store.tokens import Caller

_LISTS = ("with", "extra", "exclude", "data", "block", "notify", "env")
# Parsed, a value takes up to 30 times its text, so they are counted first: each string, and each , [ { outside one.
_JSON_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[,\[{]', re.DOTALL)
_MOST_JSON_VALUES = 10_000


class _Source(BaseModel):
    repro: str = Field("", description="The script, notebook or bug report, as text")
    filename: Text = Field(
        "repro", description="What to call it; the ending tells its form. Empty: name it by its text"
    )
    rerun_of: Text | None = Field(
        None,
        description="A bisection whose repro and options to start from. `repro` as text then replaces its script alone",
    )
    block: tuple[int, ...] = Field((), max_length=100, description="Which blocks of a bug report to run")


class Watching(BaseModel):
    repository: Text | None = Field(None, description="owner/name on GitHub, if Bisector does not know the package's")
    notify: tuple[Text, ...] | None = Field(
        None, max_length=20, description="Names of the server's destinations. Left out: `default`. Empty: nobody"
    )


@dataclass(frozen=True)
class Submission:
    """`upload` is the name and the content of a file that came in place of text. A value may be None."""

    source: _Source
    upload: tuple[str, bytes | Files] | None
    values: dict[str, Any]

    @property
    def may_be_large(self) -> bool:
        """A small zip may unpack to the limit, and a stored repro may be of any size."""
        start = self.upload[1] if self.upload else self.source.repro[:4].encode(errors="replace")
        return bool(self.source.rerun_of) or b"PK\x03\x04" in start

    def watching(self) -> Watching:
        return parse(Watching, self.values)

    def question(self, service: Service, caller: Caller, *, watching: bool = False) -> Question:
        values = {k: v for k, v in self.values.items() if not (watching and k in Watching.model_fields)}
        if self.source.rerun_of:
            with service.db.transaction() as session:
                row = bisections.get(session, self.source.rerun_of)
                options = reruns.changed_options(session, caller, row, values)
            repro = self._read(options) if self.upload else self._revised(service, row, options)
        else:
            options = parse(Options, {name: value for name, value in values.items() if value is not None})
            repro = self._read(options)
        return admission.admit(repro, options, caller, service.db, service.index, watching=watching)

    def _read(self, options: Options) -> Repro:
        source = self.source
        name, content = self.upload or (source.filename, source.repro.encode(errors="replace"))
        name = source.filename if "filename" in source.model_fields_set else name
        repro = Given(plain_name(name), content, source.block).read(options)
        return repro if name else replace(repro, name=name_for(source.repro) or repro.name)

    def _revised(self, service: Service, row: BisectionRow, options: Options) -> Repro:
        source = self.source
        if source.block:
            raise InputError(
                "Only the chosen blocks of a bug report are kept. Send it as a file to choose again.", "block"
            )
        with service.db.transaction() as session:
            stored = repros.load(session, row.repro_digest)
        # Repros with the same files are stored once, under the name of the first.
        is_renamed = "filename" in source.model_fields_set and source.filename
        stored = replace(stored, name=plain_name(source.filename) if is_renamed else row.name)
        script = source.repro if "repro" in source.model_fields_set else None
        return revised(stored, script, advance.spec_of(row).command, options)


def json_object(body: bytes | str) -> dict[str, Any]:
    try:
        text = body if isinstance(body, str) else body.decode(json.detect_encoding(body), "surrogatepass")
        if next(islice(_JSON_VALUE.finditer(text), _MOST_JSON_VALUES, None), None):
            raise TooLargeError(f"The JSON holds over {_MOST_JSON_VALUES:,} values. Send the repro as one string.")
        values = json.loads(text or "{}")
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON: {error}.") from None
    if not isinstance(values, dict):
        raise InputError("The body must be a JSON object.")
    return values


async def _about_a_stored_repro(request: Request, service: Parts, _: Submitter) -> AsyncIterator[dict[str, Any]]:
    async with spooled(request) as (body, _size), service.lanes.large.entered():
        yield json_object(body.read())


async def _submission(request: Request, service: Parts, _: Submitter) -> AsyncIterator[Submission]:
    async with spooled(request) as (body, size), contextlib.AsyncExitStack() as held:
        if size > SMALL_BYTES:
            await held.enter_async_context(service.lanes.large.entered())
        submission = await _read(request, body)
        if size <= SMALL_BYTES:
            lane = service.lanes.large if submission.may_be_large else service.lanes.index
            await held.enter_async_context(lane.entered())
        yield submission


async def _content(upload: UploadFile, values: dict[str, Any]) -> bytes | Files:
    """Only a zip may be larger than one file, and it goes from disk to disk."""
    if (upload.size or 0) <= MAX_FILE_BYTES:
        return await upload.read()
    if not zipfile.is_zipfile(upload.file):
        Allowance().take(upload.filename or "The repro", upload.size or 0)
    choosing = parse(Options, {name: values[name] for name in ("exclude", "command") if values.get(name)})
    return await run_in_threadpool(archive.read_zip, upload.file, choosing)


async def _read(request: Request, body: IO[bytes]) -> Submission:
    async def replay() -> Message:
        chunk = body.read(1 << 20)
        return {"type": "http.request", "body": chunk, "more_body": bool(chunk)}

    upload: tuple[str, bytes | Files] | None = None
    if not request.headers.get("content-type", "").startswith("multipart/"):
        values = json_object(body.read())
    else:
        values, file = {}, None
        async with Request(request.scope, replay).form(max_files=4, max_part_size=MAX_FILE_BYTES) as form:
            for name, value in form.multi_items():
                if isinstance(value, UploadFile) and name in ("good_lock", "bad_lock"):
                    values[name] = decode(await value.read(), name, keep_crlf=True) or None
                elif isinstance(value, UploadFile):
                    file = value if value.filename else file
                elif name == "options":
                    values |= json_object(value)
                elif value.strip():
                    earlier = values.get(name)
                    values[name] = [*(earlier if isinstance(earlier, list) else ()), value] if name in _LISTS else value
            upload = (file.filename or "", await _content(file, values)) if file else None
        if isinstance(values.get("env"), list):
            values["env"] = dict(str(line).partition("=")[::2] for line in values["env"])
    about_source = {name: value for name in _Source.model_fields if (value := values.pop(name, None)) is not None}
    source = parse(_Source, about_source)
    if upload is None and not source.rerun_of and (not source.repro or source.repro.isspace()):
        raise InputError("Send the repro: as text in `repro`, or as a file.", "repro")
    return Submission(source, upload, values)


Submitted = Annotated[Submission, Depends(_submission)]
JsonObject = Annotated[dict[str, Any], Depends(_about_a_stored_repro)]


def documented(*models: type[BaseModel], repro: bool = False) -> dict[str, Any]:
    """The OpenAPI description of a body that is read by hand."""
    if repro:
        models = (_Source, *models)
    schemas = [model.model_json_schema() for model in models]
    properties = {name: schema for each in schemas for name, schema in each["properties"].items()}
    content = {
        "application/json": {
            "schema": {"type": "object", "properties": properties, "required": ["repro"] if repro else []}
        }
    }
    if repro:
        form = {"repro": {"type": "string", "format": "binary"}, "options": {"type": "string", "description": "JSON"}}
        content["multipart/form-data"] = {"schema": {"type": "object", "properties": form, "required": ["repro"]}}
    return {"requestBody": {"required": repro, "content": content}}
