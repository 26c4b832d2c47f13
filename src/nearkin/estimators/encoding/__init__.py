"""From a table as people keep it to a matrix of features.

A pandas, Polars or Arrow frame, an array, or a block of a file first becomes a `RawTable`. Its text
may still spell numbers, so one parser serves files and frames, and they give the same features.

- `spelling`: which cells are numbers, and which are gaps
- `raw_table`: columns, and the place of a cell for a message
- `roles`: which columns are features
- `levels`: the features of a category; those of a number come from `metrics.curves`
- `encoder`: all of these, fitted
"""
