"""The memory limits of a container and of Windows, from synthetic copies of what the system reports."""

import pytest

from snapdiff.inprocess.system.memory_limits import Headroom, headroom_of, oom_kills, page_file_growth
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
                "pod/memory.stat": "file 250\ninactive_file 50\nactive_file 150",
                "pod/app/memory.max": "max",
                "pod/app/memory.events": "oom 3\noom_kill 2",
            },
        ),
        (
            "4:memory:/docker/hidden",
            {
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "900",
                "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 50\ntotal_active_file 150",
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


@pytest.mark.parametrize(
    ("settings", "volume_gib", "free_gib", "growth_gib"),
    [
        ([r"?:\pagefile.sys"], 1000, 500, 46),
        ([r"C:\pagefile.sys 0 0"], 80, 50, 8),
        ([r"C:\pagefile.sys 0 0"], 1000, 3, 3),
        ([r"C:\pagefile.sys 2048 8192"], 1000, 500, 6),
        ([r"C:\pagefile.sys 2048 2048"], 1000, 500, 0),
        ([""], 1000, 500, 0),
    ],
    ids=["managed", "small volume", "full volume", "with a maximum", "fixed", "none"],
)
def test_page_file_of_windows_can_grow(settings, volume_gib, free_gib, growth_gib):
    growth = page_file_growth(settings, 16 << 30, 18 << 30, lambda _: (volume_gib << 30, free_gib << 30))
    assert growth == growth_gib << 30
