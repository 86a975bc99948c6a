"""Value flow: where the very object that an expression has comes from, and where it goes.

`edges` has the terms. `expressions`, `heap` and `crossings` give each construct its edges, `graph` joins them, and
`search` walks them in either direction. Rules use `flow.ValueFlow`.
"""
