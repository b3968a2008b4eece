"""What the training graph says about a candidate: paths, shared edges, degrees and kinds. It is walked with numba."""
