"""Starts, attaches to and watches programs from outside."""
