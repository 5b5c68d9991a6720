"""The commands that read or translate a module: `check`, `fmt`, `ops`, `compile` and `export`."""
