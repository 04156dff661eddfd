"""Mapping input files into memory."""

import gzip
import mmap
import os
import pickle

import snapdiff
from snapdiff.readers.common.files import mapped


def test_files_are_read_where_mapping_rewinds_them_as_on_windows(tmp_path, monkeypatch):
    def rewinding(descriptor, *arguments, real=mmap.mmap, **options):
        os.lseek(descriptor, 0, os.SEEK_SET)
        return real(descriptor, *arguments, **options)

    monkeypatch.setattr(mmap, "mmap", rewinding)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"content"))
    assert mapped(str(tmp_path / "a.gz")).tobytes() == b"content"
    (tmp_path / "b").write_bytes(pickle.dumps([[f"Type{n}", 1, 8] for n in range(20_000)]))
    assert len(snapdiff.load(tmp_path / "b")) == 20_000
