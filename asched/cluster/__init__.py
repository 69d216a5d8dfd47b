"""The cluster as a fold over LOG (`state`), and as columns and indexes for the plugins (`snapshot`)."""
