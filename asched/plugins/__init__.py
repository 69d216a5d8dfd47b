"""The built-in plugins, one a file, and what they share. `registry` lists them."""
