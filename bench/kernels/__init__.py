"""Small loop kernels, each in the IR and in C: `python -m bench.kernels`."""
