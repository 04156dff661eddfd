"""A leaking game server, for docs/first-hunt.md. It plays matches for as many seconds as its argument says."""

import collections
import random
import sys
import time

listeners = []
recent_replays = collections.deque(maxlen=5000)


class Match:
    def __init__(self):
        self.terrain = random.randbytes(50_000)
        self.is_paused = False
        listeners.append(self.on_pause)

    def on_pause(self):
        self.is_paused = True

    def play(self):
        time.sleep(0.02)

    def close(self):
        recent_replays.append(random.randbytes(2000))


def main(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        match = Match()
        match.play()
        match.close()


if __name__ == "__main__":
    main(float(sys.argv[1]))
