"""Builders and helpers that the tests share. There are no tests here."""
