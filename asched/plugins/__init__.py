"""One rule a file. `base` has the framework, and `registry` lists the plugins."""
