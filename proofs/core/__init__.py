"""The symbolic core, on which rules, `equiv` and `certify` are built."""
