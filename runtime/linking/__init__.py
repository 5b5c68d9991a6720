"""WebAssembly instances that share memories, tables, globals and functions, on any engine in this process.

Each instance stays a module of the IR with its own code and context, so the compilers know nothing of
linking. `shared` keeps the instances' copies of one item alike, `instance` carries calls between them, and
`store` says what a reference means and lets one thread at a time run them.
"""
