"""Readers of the files and frames that users bring. Nothing here imports torch or PyKEEN."""
