from acme_rules.downloads import DownloadedPickle

from torchlint.testing import fix, lint

HUB = """
    from huggingface_hub import hf_hub_download

    def fetch(name):
        return {"weights": hf_hub_download("acme/models", name)}
"""
LOADER = """
    import torch
    from hub import fetch

    files = fetch("encoder.pt")
    state = torch.load(files["weights"])
"""


def test_it_follows_the_path_through_a_helper_in_another_file():
    (finding,) = lint(DownloadedPickle, LOADER, files={"hub.py": HUB})
    assert finding.text == 'torch.load(files["weights"])'


def test_it_spares_our_own_files():
    assert lint(DownloadedPickle, LOADER.replace('files["weights"]', '"last.pt"'), files={"hub.py": HUB}) == []


def test_the_fix():
    fixed = fix(DownloadedPickle, LOADER, files={"hub.py": HUB}, unsafe=True)
    assert 'torch.load(files["weights"], weights_only=True)' in fixed
