"""Cascades: classifiers that decode an image only as far as it takes to decide."""
