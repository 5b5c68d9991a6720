"""Random programs that are free of undefined behaviour, with inputs and expected outcomes."""
