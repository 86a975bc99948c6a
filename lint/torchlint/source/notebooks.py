"""Jupyter notebooks."""

import codecs
import json
from typing import Any

from torchlint.source.documents import Document, Place, Skipped, Unreadable
from torchlint.source.json_text import members, respell
from torchlint.source.text import Position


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
        for number, cell in reversed(document.cells.items()):
            if number is not None and cell.text != self.document.cells[number].text:
                start, end = members(text, cells[number - 1].start)["source"]
                text = text[:start] + respell(text[start:end], cell.text) + text[end:]
        return text.encode(self._encoding)


def _python_cells(notebook: object) -> dict[int, str]:
    if _field(notebook, "worksheets") is not None:
        raise Skipped("the notebook has format version 3; open and save it in Jupyter to upgrade it")
    if not isinstance(cells := _field(notebook, "cells"), list):
        raise Unreadable("the notebook has no list of `cells`")
    metadata = _field(notebook, "metadata")
    if not _is_python(_field(metadata, "kernelspec", "language") or _field(metadata, "language_info", "name")):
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


def _is_python(language: object) -> bool:
    return not language or "python" in str(language).lower()


def _field(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
