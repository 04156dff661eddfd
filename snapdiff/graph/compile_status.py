"""Lets a progress display learn, without importing numba, that kernels are being compiled."""

import threading

has_compiled = threading.Event()
