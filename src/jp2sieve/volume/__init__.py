"""Integral volumes: statistics of any window in constant time."""
