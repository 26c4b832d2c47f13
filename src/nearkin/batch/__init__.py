"""The streaming job: blocks of queries in, answers out."""
