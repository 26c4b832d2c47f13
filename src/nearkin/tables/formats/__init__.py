"""A reader for each format. All take a `Request` and yield blocks, at least one."""
