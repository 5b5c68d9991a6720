"""The WebAssembly front end: decoding, validation, translation, test scripts and WASI."""
