"""Turns a Python score_mod into operations of a graph."""
