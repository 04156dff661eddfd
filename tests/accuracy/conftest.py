import contextlib

import pytest

from tests.support.known_programs import record_program


@pytest.fixture(scope="session")
def recording(request, tmp_path_factory):
    """Give the four snapshots of a known program. It is recorded once for all tests, and all workers of xdist."""
    base = tmp_path_factory.getbasetemp()
    common = base.parent if hasattr(request.config, "workerinput") else base

    def snapshots(name, fork):
        folder = common / f"{name}-{'forked' if fork else 'in-process'}"
        if not folder.exists():
            record_program(name, draft := tmp_path_factory.mktemp("draft"), fork)
            with contextlib.suppress(OSError):  # another worker has finished the same recording first
                draft.rename(folder)
        return [folder / f"{number}.snapdiff" for number in range(4)]

    return snapshots
