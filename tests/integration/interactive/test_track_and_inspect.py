"""`track` and `inspect`, inside the measured program."""

from tests.support.programs import run


def test_tracked_leak_is_inspected_for_values_sizes_and_referrers(tmp_path):
    source = """
    import snapdiff, tracemalloc
    class Ticket:
        def __init__(self, number):
            self.title, self.scan = f"ticket {number}", bytes(5000)
    archive = []
    with snapdiff.track() as tracker:
        for _ in range(3):
            archive.extend(Ticket(n) for n in range(100))
            tracker.snapshot()
    (leak,) = tracker.report.findings
    found = snapdiff.inspect(leak, limit=2)
    print(tracker.report.verdict, leak.holder, tracemalloc.is_tracing(), found.objects[0] is archive[0])
    print(found)
    del found
    archive.clear()
    print(snapdiff.inspect(leak).objects)
    """
    lines = run(tmp_path, source).splitlines()
    assert lines[0] == "leak __main__.archive[*] False True" and lines[-1] == "[]"
    assert any(line.startswith("  Ticket(title='ticket 1', scan=b'") for line in lines)
    assert {"     5.0 kB  scan", "  module __main__", "  list of 300"} <= set(lines)


def test_block_without_snapshots_compares_its_ends_and_untracked_objects_are_found_again(tmp_path):
    source = """
    import snapdiff
    def main():
        seen = {}
        with snapdiff.track("out") as tracker:
            seen.update({f"key number {n}": 1 for n in range(500)})
        (leak,) = tracker.report.findings
        print(tracker.report.verdict, snapdiff.inspect(leak, limit=1).values)
    main()
    """
    assert run(tmp_path, source) == "suspect [\"'key number 0'\"]\n"
    assert (tmp_path / "out" / "0.snapdiff").exists()
