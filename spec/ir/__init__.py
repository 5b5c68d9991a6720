"""The value graph: types, values, instructions, modules, and the tools that edit them."""
