"""Prototype selectors: fewer or cleaner training rows for a classifier that stores them."""
