"""Jupyter notebooks."""

import codecs
import json
import re
from typing import Any

from torchlint.source.documents import Document, Place, Skipped, Unreadable
from torchlint.source.json_text import members, respell
from torchlint.source.text import Position

_LANGUAGE_FIELDS = (
    ("kernelspec", "language"),
    ("language_info", "name"),
    ("jupytext", "main_language"),
    ("application/vnd.databricks.v1+notebook", "language"),
)
# A Python kernel is named after its environment, so it is the others that are listed.
_OTHER_KERNEL = re.compile(
    r"(?:ir|r|ark|xr|julia|bash|zsh|powershell|octave|matlab|jupyter_matlab_kernel|scala|almond|spylon-kernel"
    r"|sparkr?kernel|apache_toree_\w+|java|kotlin|groovy|clojupyter|javascript|tslab|jslab|deno|rust|gonb"
    r"|xcpp|xsql|xsqlite|sql|ruby|haskell|swift|stata|nbstata|sas|itorch|lua|wolframlanguage|\.net-\w+)[-_.\d]*",
    re.IGNORECASE,
)


class NotebookFile:
    """Its document holds the Python code cells, numbered among all cells. Raises `Unreadable`."""

    is_rewritable = True

    def __init__(self, data: bytes) -> None:
        self._encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
        try:
            self._text = data.decode(self._encoding)
            notebook = json.loads(self._text) if self._text.strip() else {"cells": []}  # Editors make empty files.
        except UnicodeDecodeError:
            raise Unreadable("the notebook is not valid UTF-8") from None
        except json.JSONDecodeError as error:
            position = Position(error.lineno, error.colno)
            raise Unreadable(f"the notebook is not valid JSON: {error.msg}", Place(None, position, position)) from None
        except (ValueError, RecursionError):
            raise Skipped("the notebook's JSON is nested too deeply or has too long a number") from None
        self.document = Document.notebook(_python_cells(notebook))

    def encode(self, document: Document) -> bytes:
        """Loading and saving would respell escapes and numbers, so this changes only the characters that differ."""
        text = self._text
        cells = members(text, members(text, 0)["cells"].start)
        pieces: list[str] = []
        copied = 0
        for number, cell in document.cells.items():
            if number is not None and cell.text != self.document.cells[number].text:
                start, end = members(text, cells[number - 1].start)["source"]
                pieces += (text[copied:start], respell(text[start:end], cell.text))
                copied = end
        return "".join([*pieces, text[copied:]]).encode(self._encoding)


def _python_cells(notebook: object) -> dict[int, str]:
    if _field(notebook, "worksheets") is not None:
        raise Skipped("the notebook has format version 3; open and save it in Jupyter to upgrade it")
    if not isinstance(cells := _field(notebook, "cells"), list):
        raise Unreadable("the notebook has no list of `cells`")
    if not _has_python_kernel(_field(notebook, "metadata")):
        return {}
    sources = {}
    for number, cell in enumerate(cells, 1):
        if not isinstance(kind := _field(cell, "cell_type"), str):
            raise Unreadable(f"cell {number} has no `cell_type`")
        if kind == "code" and _is_python(_field(cell, "metadata", "vscode", "languageId")):
            source = _field(cell, "source") or ""
            items = source if isinstance(source, list) else [source]
            if not all(isinstance(item, str) for item in items):
                raise Unreadable(f"the `source` of cell {number} is not text")
            sources[number] = "".join(items)
    return sources


def _has_python_kernel(metadata: object) -> bool:
    for keys in _LANGUAGE_FIELDS:
        if language := _field(metadata, *keys):
            return _is_python(language)
    if extension := _field(metadata, "language_info", "file_extension"):
        return bool(extension == ".py")
    return not _OTHER_KERNEL.fullmatch(str(_field(metadata, "kernelspec", "name")))


def _is_python(language: object) -> bool:
    return not language or "python" in str(language).lower()


def _field(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
