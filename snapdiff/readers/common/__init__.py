"""What all readers share: the reader interface, file access, input limits and the snapshot builder."""
