"""Keeps a review of each open document, and answers the editor from it."""

import asyncio
import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from clinic.checker.checker import Brief, Checker
from clinic.checker.inputs import SUFFIXES
from clinic.editor.review import FIX_ALL, Review
from clinic.errors import ClinicError
from clinic.findings.baseline import Baseline
from clinic.findings.model import Finding
from clinic.findings.sources import forget, remember, shown_path
from clinic.kernel.frontend import SECONDS
from clinic.kernel.sources import File
from clinic.project import find_project

_PAUSE = 0.2  # seconds without a key, after which a document is checked
_LANGUAGES = {"opencl": ".cl", "opencl-c": ".cl", "opencl_c": ".cl", "c": ".c", "cpp": ".cpp", "python": ".py"}


def _file(document: TextDocument) -> File | None:
    """None if it can hold no kernel. One that is not saved yet gets the suffix of its language."""
    path = os.path.abspath(document.path)
    suffix = "" if path.lower().endswith(SUFFIXES) else _LANGUAGES.get(document.language_id or "")
    return None if suffix is None else File(path + suffix, document.source.encode(errors="replace"))


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("clinic", version("opencl-clinic"), lsp.TextDocumentSyncKind.Full)
        self.checker = Checker(SECONDS)
        self._thread = ThreadPoolExecutor(1)
        self._reviews: dict[str, asyncio.Task[Review]] = {}

    def _findings(self, file: File) -> list[Finding]:
        """The settings are read each time, so they are never out of date."""
        remember(shown_path(file.path), file.content)
        try:
            project = find_project(file.path)
            if project.excludes(file.path):
                return []
            return Baseline(project.baseline).new(self.checker.file(Brief(project), file.path, file.content)[1])
        except ClinicError as error:
            return [Finding("", "error", "unknown", str(error))]
        finally:
            forget(shown_path(file.path))

    async def _review(self, uri: str, version: int | None, file: File, pause: float) -> Review:
        await asyncio.sleep(pause)
        findings = await asyncio.get_running_loop().run_in_executor(self._thread, self._findings, file)
        review = Review(uri, file, findings, self.workspace.position_codec)
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, review.diagnostics, version))
        return review

    def drop(self, uri: str) -> None:
        if task := self._reviews.pop(uri, None):
            task.cancel()

    def renew(self, uri: str, pause: float = 0) -> None:
        self.drop(uri)
        document = self.workspace.get_text_document(uri)
        if file := _file(document):
            self._reviews[uri] = asyncio.create_task(self._review(uri, document.version, file, pause))

    def renew_all(self) -> None:
        for uri in list(self._reviews):
            self.renew(uri)

    async def latest(self, uri: str) -> Review | None:
        """None if the document changes meanwhile: an answer would then be about another text."""
        if not (task := self._reviews.get(uri)):
            return None
        await asyncio.wait([task])
        return None if task.cancelled() else task.result()


def _initialize(ls: Server, _: lsp.InitializeParams) -> None:
    with contextlib.suppress(OSError):
        os.chdir(ls.workspace.root_path or ".")  # includes are looked for there, as by `check` from that folder


async def _opened(ls: Server, params: lsp.DidOpenTextDocumentParams) -> None:
    ls.renew(params.text_document.uri)


async def _changed(ls: Server, params: lsp.DidChangeTextDocumentParams) -> None:
    ls.renew(params.text_document.uri, _PAUSE)


async def _saved(ls: Server, _: object) -> None:
    """It may be a header, the settings or the baseline."""
    ls.renew_all()


async def _closed(ls: Server, params: lsp.DidCloseTextDocumentParams) -> None:
    ls.drop(params.text_document.uri)
    ls.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(params.text_document.uri, []))


async def _hover(ls: Server, params: lsp.HoverParams) -> lsp.Hover | None:
    review = await ls.latest(params.text_document.uri)
    return review.hover(params.position) if review else None


async def _actions(ls: Server, params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
    review, kinds = await ls.latest(params.text_document.uri), tuple(params.context.only or [""])
    return [each for each in review.actions(params.range) if (each.kind or "").startswith(kinds)] if review else []


def serve() -> None:
    server = Server()
    server.feature(lsp.INITIALIZE)(_initialize)
    server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)(_opened)
    server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)(_changed)
    server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)(_saved)
    server.feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)(_saved)
    server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)(_closed)
    server.feature(lsp.TEXT_DOCUMENT_HOVER)(_hover)
    kinds = lsp.CodeActionOptions([lsp.CodeActionKind.QuickFix, FIX_ALL])
    server.feature(lsp.TEXT_DOCUMENT_CODE_ACTION, kinds)(_actions)
    with contextlib.closing(server.checker):
        server.start_io()
