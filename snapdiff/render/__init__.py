"""Turns results into text and pictures. No analysis happens here."""
