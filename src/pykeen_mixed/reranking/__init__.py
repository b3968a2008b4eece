"""Ordering each query's best candidates again, by the evidence of the graph around them."""
