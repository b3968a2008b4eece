"""From a recipe to a finished run: building, training in stages, checkpoints, refitting, warm starts and search."""
