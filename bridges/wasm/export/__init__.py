"""Export to WebAssembly."""
