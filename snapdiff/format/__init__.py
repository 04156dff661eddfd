"""The schema and the writer of `.snapdiff` files. Standard library only."""
