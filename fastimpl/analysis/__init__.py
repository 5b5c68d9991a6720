"""Facts about a function or a module. An analysis reads the graph and never edits it."""
