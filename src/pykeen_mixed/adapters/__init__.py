"""The only package that uses private names of PyKEEN or torch. It gives each a public one."""

import pykeen.models  # noqa: F401  (loads the plug-in now, before any module of this package is half imported)
