"""The metrics that learn from the references or their labels."""
