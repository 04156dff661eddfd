"""A lobby leaks a few listeners, while the tracemalloc snapshots kept to hunt them take many times more memory."""

import tracemalloc

import snapdiff


class Lobby:
    def __init__(self):
        self.maps = [f"map-{number}" for number in range(30_000)]
        self.listeners = []


class Player:
    def __init__(self, lobby):
        self.avatar = bytes(2000)
        lobby.listeners.append(self.on_chat)

    def on_chat(self, message):
        self.last_message = message


snapdiff.start()
lobby, profiles = Lobby(), []
for number in range(3):
    for _ in range(100):
        Player(lobby)
    profiles.append(tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, __file__)]))
    snapdiff.capture(f"{number}.snapdiff")
