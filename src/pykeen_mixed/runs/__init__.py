"""Saved runs: folders of plain files from which a model is built again."""
