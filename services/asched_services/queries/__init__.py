"""The answering side of `query.>`: the active queue lists and sums up, and a worker explains."""
