"""Polynomial surfaces between the classes."""
