"""The JSON form of a module, for tools that have no parser of the text form."""
