"""How a module runs: the built-in engines, the machines, instances and WASI."""
