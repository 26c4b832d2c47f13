"""Metrics and inputs that have no kernel: blocks of distances, fed to the same reductions."""
