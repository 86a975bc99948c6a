"""Small edits to real code."""

import ast


def functions_in(text: str) -> dict[str, ast.FunctionDef]:
    """A file's top-level functions and its classes' methods, by qualified name, in source order."""
    found = {}
    for statement in ast.parse(text).body:
        is_class = isinstance(statement, ast.ClassDef)
        for node in statement.body if is_class else [statement]:
            if isinstance(node, ast.FunctionDef) and node.body[-1].lineno > node.lineno:
                found[f"{statement.name}.{node.name}" if is_class else node.name] = node
    return found


def with_a_statement(text: str, function: ast.FunctionDef, statement: str) -> str:
    """Puts it before the function's last statement, which may be a `return`."""
    last = function.body[-1]
    row = min(node.lineno for node in (last, *getattr(last, "decorator_list", ())))
    lines = text.splitlines(keepends=True)
    lines.insert(row - 1, f"{' ' * last.col_offset}{statement}\n")
    return "".join(lines)
