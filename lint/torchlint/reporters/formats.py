"""The values of `--output-format`."""

import importlib

from torchlint.reporters.report import Report

# Each reporter is imported only when it is asked for.
FORMATS = {
    "full": ("text", "full"),
    "concise": ("text", "concise"),
    "json": ("json_report", "render"),
    "sarif": ("sarif", "render"),
    "github": ("forges", "github"),
    "gitlab": ("forges", "gitlab"),
}
FOR_PEOPLE = ("full", "concise")


def render(report: Report, output_format: str) -> str:
    module, function = FORMATS[output_format]
    return str(getattr(importlib.import_module(f"torchlint.reporters.{module}"), function)(report))
