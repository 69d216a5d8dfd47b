"""A process's view of the cluster as rows, columns and indexes, with what it has assumed."""
