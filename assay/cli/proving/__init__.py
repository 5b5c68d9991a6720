"""The commands that prove: `prove`, `equiv` and `certify`."""
