"""From a loan to a commit: workers propose, the binder decides. Events and `now` go in, records come out."""
