"""Which pending pod is tried when, and by which worker. Events and `now` go in, loans come out."""
