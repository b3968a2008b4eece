"""Scoring and ranking all entities."""

import pykeen.models  # noqa: F401  (loads the plug-in now, before any module of this package is half imported)
