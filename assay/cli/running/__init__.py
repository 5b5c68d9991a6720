"""The commands that run programs: `run`, `test`, `conform` and `adapter`."""
