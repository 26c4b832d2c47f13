"""Summed distances, with weights on rows and features."""
