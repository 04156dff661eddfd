"""The schema and the writer of `.snapdiff` files, and the system calls beneath them. Standard library only."""
