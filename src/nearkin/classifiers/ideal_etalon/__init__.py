"""A few free points for each class."""
