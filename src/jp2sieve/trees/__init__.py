"""Extremely randomized trees on random subwindows (Descampe et al., section IV)."""
