"""WebAssembly's test scripts: their commands, and the steps that those come to."""
