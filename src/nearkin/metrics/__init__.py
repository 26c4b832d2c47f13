"""Metric names, each resolved to a map fitted on the references and a base distance."""
