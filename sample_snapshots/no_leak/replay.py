"""A replay buffer is still filling and a cache has warmed up. Memory grows, and nothing leaks."""

import collections
import random

import snapdiff

Transition = collections.namedtuple("Transition", "state action reward")
memory = collections.deque(maxlen=10_000)
levels = {}


def load_level(number):
    if number not in levels:
        levels[number] = random.randbytes(20_000)
    return levels[number]


snapdiff.start()
for number in range(4):
    for step in range(1000):
        level = load_level((1000 * number + step) // 20 % 100)
        memory.append(Transition(level[step : step + 1024], step % 4, random.random()))
    snapdiff.capture(f"{number}.snapdiff")
