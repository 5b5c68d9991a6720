"""The two commands. Each subcommand is a module here, imported only when it runs."""
