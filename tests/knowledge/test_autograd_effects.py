from scripts import autograd_effects


def test_the_table_is_what_the_pinned_torch_does():
    assert autograd_effects.table() == autograd_effects.TABLE.read_text(encoding="utf-8")
