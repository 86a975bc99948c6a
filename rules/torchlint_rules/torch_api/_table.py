"""What the rules that read the table of torch's API start from."""

from torchlint.authoring import selectors
from torchlint.knowledge.torch_api import Status, facts_by_word


def table_words(status: Status) -> selectors.Selector:
    """The last word of each use. In an import it may be any word, since a whole module can be listed."""
    return selectors.identifiers(facts_by_word(status)) | selectors.imported_from("torch", "torchvision", "functorch")
