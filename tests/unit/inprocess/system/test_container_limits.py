"""The memory limit of a container, from synthetic copies of the kernel's files."""

import pytest

from snapdiff.inprocess.system.memory_limits import Headroom, headroom_of, oom_kills
from tests.support.programs import linux_only


@linux_only
@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/app",
            {
                "pod/memory.max": "1000",
                "pod/memory.current": "900",
                "pod/memory.stat": "inactive_file 200",
                "pod/app/memory.max": "max",
                "pod/app/memory.events": "oom 3\noom_kill 2",
            },
        ),
        (
            "4:memory:/docker/hidden",
            {
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "900",
                "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 200",
                "memory/memory.oom_control": "oom_kill_disable 0\noom_kill 2",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_limit_of_a_container_is_found_and_cached_pages_count_as_free(tmp_path, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    files |= {"proc/7/cgroup": membership, "proc/meminfo": "MemTotal: 100 kB\nMemAvailable: 50 kB"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (headroom_of(7, str(tmp_path)), oom_kills(7, str(tmp_path))) == (Headroom(300, 1000, "container"), 2)
    assert headroom_of(8, str(tmp_path)) == Headroom(51200, 102400, "machine")
