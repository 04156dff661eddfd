"""A clock for the code that samples processes, which moves only when that code sleeps."""

_SAMPLING_MODULES = ("watch", "sampling.sampler", "sampling.process_stats")


class Clock:
    """Stands in for the `time` module. `on_sleep` is called in place of each sleep."""

    def __init__(self, on_sleep=lambda: None):
        self.now_s, self._on_sleep = 1000.0, on_sleep

    def monotonic(self):
        return self.now_s

    def time(self):
        return 1_700_000_000 + self.now_s

    def sleep(self, seconds):
        self.now_s += seconds
        self._on_sleep()

    def install(self, monkeypatch):
        for module in _SAMPLING_MODULES:
            monkeypatch.setattr(f"snapdiff.monitor.{module}.time", self)
        return self
