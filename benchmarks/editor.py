"""Time the language server from an edit to its diagnostics, and watch its memory over many edits.

Run it from the repository's root: `python -m benchmarks.editor`.
"""

import ast
import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import click
import libcst
import psutil
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from benchmarks.edits import functions_in, with_a_statement
from scripts.wheels import unpacked
from torchlint.lsp.delivery import DEBOUNCE_SECONDS

WHEEL, FILE = "transformers==2.9.0", "transformers/modeling_bert.py"
FILES_BY_WHEEL = {
    WHEEL: FILE,
    "transformers==5.27.1": "transformers/models/bert/modeling_bert.py",
    "timm==1.0.32": "timm/models/swin_transformer_v2.py",
}
EDITED_LINE = "        attention_scores = attention_scores / math.sqrt(self.attention_head_size)"
WARM_UP_EDITS, EDITS_TO_EACH_FUNCTION = 5, 5


class Seconds(NamedTuple):
    wall: float
    cpu: float


class Typist:
    """Makes each edit a text that the server has never seen."""

    def __init__(self, path: Path) -> None:
        self.original = path.read_text("utf-8")
        self.findings = 0
        self._uri = path.as_uri()
        self._version = 0
        self._published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()
        self._client = LanguageClient("benchmark", "1")
        self._client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: self._published.put_nowait(params))

    async def start(self, root: Path) -> None:
        await self._client.start_io(sys.executable, "-m", "torchlint", "server")
        await self._client.initialize_async(types.InitializeParams(types.ClientCapabilities(), root_uri=root.as_uri()))
        self._client.initialized(types.InitializedParams())
        item = types.TextDocumentItem(self._uri, "python", self._version, self.original)
        self._client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        await self._diagnostics()
        self._processes = psutil.Process().children(recursive=True)

    async def stop(self) -> None:
        await self._client.shutdown_async(None)
        self._client.exit(None)
        await self._client.stop()

    async def edit(self, function: ast.FunctionDef | None = None) -> None:
        self._version += 1
        if function:
            text = with_a_statement(self.original, function, f"extra = offset_{self._version}")
        else:
            assert EDITED_LINE in self.original
            text = self.original.replace(EDITED_LINE, f"{EDITED_LINE} + offset_{self._version}")
        document = types.VersionedTextDocumentIdentifier(self._version, self._uri)
        changes = [types.TextDocumentContentChangeWholeDocument(text)]
        self._client.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))
        await self._diagnostics()

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._processes)

    def megabytes(self) -> float:
        return sum(process.memory_info().rss for process in self._processes) / 2**20

    async def _diagnostics(self) -> None:
        published = await self._published.get()
        assert published.version == self._version
        assert not any(one.code == "TL001" for one in published.diagnostics), published
        self.findings = len(published.diagnostics)


async def timed(work: Callable[[], Awaitable[None]], cpu_clock: Callable[[], float]) -> Seconds:
    cpu, wall = cpu_clock(), time.perf_counter()
    await work()
    return Seconds(time.perf_counter() - wall, cpu_clock() - cpu)


async def compared(typist: Typist, pairs: int, function: ast.FunctionDef | None = None) -> tuple[Seconds, Seconds]:
    """The time of an edit, debounce aside, and that of a parse."""

    async def parse() -> None:
        libcst.parse_module(typist.original)

    edits, parses = [], []
    for _ in range(pairs):  # In turns, so that a busy machine slows both alike.
        edits.append(await timed(partial(typist.edit, function), typist.cpu_seconds))
        parses.append(await timed(parse, time.process_time))
    # The system counts another process's CPU time in ticks, which only a mean evens out.
    ours = Seconds(median(one.wall for one in edits) - DEBOUNCE_SECONDS, mean(one.cpu for one in edits))
    return ours, Seconds(median(one.wall for one in parses), mean(one.cpu for one in parses))


async def latency(typist: Typist, pairs: int) -> None:
    ours, theirs = await compared(typist, pairs)
    for label, (wall, cpu) in {"edit to diagnostics, debounce aside": ours, "libcst.parse_module": theirs}.items():
        print(f"{label:36} {wall * 1000:5.0f} ms wall {cpu * 1000:5.0f} ms CPU")
    print(f"{'ratio':36} {ours.wall / theirs.wall:5.2f}    wall {ours.cpu / theirs.cpu:5.2f}    CPU")


async def memory(typist: Typist, edits: int) -> None:
    for number in range(1, edits + 1):
        await typist.edit()
        if number % max(edits // 10, 1) == 0:
            print(f"after {number:5} more edits {typist.megabytes():6.1f} MB resident", flush=True)


async def each_function(wheel: str, file: str) -> None:
    root = unpacked(wheel)
    typist, ratios = Typist(root / file), []
    await typist.start(root)
    for function in functions_in(typist.original).values():
        ours, theirs = await compared(typist, EDITS_TO_EACH_FUNCTION, function)
        ratios.append(ours.cpu / theirs.cpu)
    await typist.stop()
    print(f"{wheel}, {len(ratios)} functions: CPU ratio {median(ratios):.2f} in the median, {max(ratios):.2f} at most")


async def run(pairs: int, edits: int) -> None:
    root = unpacked(WHEEL)
    typist = Typist(root / FILE)
    started = time.perf_counter()
    await typist.start(root)
    print(f"{WHEEL} {FILE}: {typist.findings} findings, {time.perf_counter() - started:.1f} s after the start")
    for _ in range(WARM_UP_EDITS):
        await typist.edit()
    await latency(typist, pairs)
    await memory(typist, edits)
    await typist.stop()
    for wheel, file in FILES_BY_WHEEL.items():
        await each_function(wheel, file)


@click.command(help=__doc__)
@click.option("--pairs", default=50, type=click.IntRange(min=1), help="Edits to time, each beside one parse.")
@click.option("--edits", default=1000, type=click.IntRange(min=0), help="Edits over which to watch the memory.")
def main(pairs: int, edits: int) -> None:
    asyncio.run(run(pairs, edits))


if __name__ == "__main__":
    main()
