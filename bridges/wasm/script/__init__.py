"""WebAssembly's test scripts, on any engine."""
