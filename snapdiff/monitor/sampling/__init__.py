"""Reads the memory, CPU and GPU use of processes from outside, and writes it to a timeline file."""
