"""Answers questions about one snapshot.

`contents` is the answer of `show`, made of `retainers` and `waste`. `why` says what keeps some objects alive, and
`subjects` and `path_matching` find the objects that the user names. `browsing` is behind `explore`, and `sql` is `sql`.
"""
