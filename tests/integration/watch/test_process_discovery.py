"""Which real processes are followed, behind launchers and where the system withholds their names."""

import os
import subprocess
import sys

import psutil
import pytest

from snapdiff.monitor.sampling.sampler import Sampler
from snapdiff.monitor.sampling.windows_launchers import behind_launchers
from snapdiff.monitor.watch import processes_named
from tests.support.programs import launcher, linux_only, started


def test_launcher_stands_for_its_program_whether_named_or_found_as_a_child(tmp_path):
    name = f"game{os.getpid()}.py"
    (tmp_path / name).write_text("import os; print(os.getpid(), flush=True); input()")
    with started(tmp_path, *launcher(tmp_path), name) as waiting:
        pid = int(waiting.stdout.readline())
        assert [[process.pid for process in processes_named(word)] for word in (name, str(waiting.pid))] == [[pid]] * 2
        followed = {reading.pid for reading in Sampler([psutil.Process()]).take().processes}
        assert followed & {pid, waiting.pid} == {pid} != {waiting.pid}


@linux_only
def test_program_in_a_scripts_folder_that_has_a_worker_is_no_launcher(tmp_path):
    path = launcher(tmp_path)[0]
    with started(tmp_path, path, "-c", '"$0" -c "print(flush=True); input()"; exit', sys.executable) as program:
        program.stdout.readline()
        assert behind_launchers(psutil.Process(program.pid)).pid == program.pid


@pytest.mark.parametrize("error", [psutil.AccessDenied(), OSError(22, "Invalid parameter")], ids=["denied", "failed"])
def test_process_and_child_whose_names_cannot_be_read_are_still_followed(tmp_path, monkeypatch, error):
    def refuse(_):
        raise error

    with started(tmp_path, sys.executable, "-c", "import os; print(os.getpid(), flush=True); input()") as child:
        pid = int(child.stdout.readline())
        monkeypatch.setattr(psutil.Process, "name", refuse)
        readings = {reading.pid: reading for reading in Sampler([psutil.Process()]).take().processes}
    for reading in (readings[os.getpid()], readings[pid]):
        assert reading.name == "unnamed" and reading.metrics["memory_bytes"] > 1e6


def test_descendants_are_looked_for_only_while_there_are_new_processes(monkeypatch):
    source = "import subprocess, sys; input(); subprocess.run([sys.executable, '-c', 'print(flush=True); input()'])"
    with subprocess.Popen([sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        root, looks = psutil.Process(program.pid), []
        pids, children = psutil.pids(), root.children
        monkeypatch.setattr(psutil, "pids", lambda: pids)
        monkeypatch.setattr(root, "children", lambda recursive: looks.append(1) or children(recursive))
        sampler = Sampler([root])
        sampler.take()
        looks.clear()
        known = len(sampler.take().processes)
        assert not looks

        monkeypatch.undo()
        program.stdin.write(b"\n")
        program.stdin.flush()
        program.stdout.readline()
        sampler.take()
        assert len(sampler.take().processes) > known
        program.communicate(b"\n")
