"""Joins ready-made JSON fragments into a reply, and skips those that are not text."""
import zlib

import numpy as np
import rapidjson

STEPS = 3000
FRAGMENTS = ['{"a":1}', None, 7, '[2,3]', b"{}", None, 4.5, None]
lengths = np.zeros(16, int)


def setup():
    lengths[:] = 0


def step():
    parts = []
    for fragment in FRAGMENTS:
        try:
            parts.append(rapidjson.RawJSON(fragment))
        except TypeError:
            pass
    lengths[zlib.crc32(rapidjson.dumps(parts).encode()) % 16] += 1
