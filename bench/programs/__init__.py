"""The JIT against its peers on whole programs: C through WebAssembly in `c`, and IR in `ir`."""
