"""Says why a pod waits, or why it goes where it goes."""
