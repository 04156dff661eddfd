"""Polls a gauge whose serial port is not open, and counts the failures."""
import serial

STEPS = 400
port = serial.Serial()
counts = {"failed": 0}


def poll():
    request = bytearray(b"READ\n" * 40)
    try:
        port.write(request)
    except serial.SerialException:
        counts["failed"] += 1


def setup():
    counts["failed"] = 0


def step():
    poll()
