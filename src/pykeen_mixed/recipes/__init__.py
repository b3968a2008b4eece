"""Settings: the recommended ones, the presets, and the recipe that they and a caller's arguments resolve to."""
