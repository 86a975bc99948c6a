"""What an author has written beside a statement, which may show that an oddity is known."""

import libcst as cst

from torchlint.authoring import SemanticModel


def comment_on(model: SemanticModel, node: cst.CSTNode) -> str:
    """The comments on the first line of its statement and right above that, in lower case.

    For a parameter only its own line counts, since the line above is another's.
    """
    source, whole = model.tree.source, node if isinstance(node, cst.Param) else model.tree.statement_of(node)
    row = source.position(model.tree.span(whole).start).row
    by_row = {source.position(comment.start).row: source.slice(comment) for comment in source.comments}
    first = row
    while first - 1 in by_row and not isinstance(node, cst.Param):
        first -= 1
    return " ".join(by_row.get(at, "") for at in range(first, row + 1)).lower()
