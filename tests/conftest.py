import json
from typing import NamedTuple

import pytest

from snapdiff.cli.app import dispatch

collect_ignore = ["cases"]
pytest.register_assert_rewrite("programs")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def invoke(*arguments):
        with pytest.raises(SystemExit) as ending:
            dispatch([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        without_progress = "".join(line for line in err.splitlines(keepends=True) if not line.endswith(" ...\n"))
        return Outcome(ending.value.code or 0, out, without_progress)

    return invoke
