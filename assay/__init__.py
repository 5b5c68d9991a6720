"""Assay: a typed SSA IR with an executable specification, and compilers that are held to it."""

import os

# In a checkout the five subpackages sit beside this one; a wheel has them inside it.
_root = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
if not os.path.isdir(os.path.join(__path__[0], "spec")):
    __path__.append(_root)
