"""The door to the kernels, and what all layers share: arrays, threads and limits."""
