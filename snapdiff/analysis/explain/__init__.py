"""Turns detected growth into findings: titles, advice, graphs, tables and notes."""
