"""The drop-ins for `sklearn.neighbors`."""
