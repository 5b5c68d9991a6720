"""Proofs that machine code refines its IR.

`x86/` says what each instruction does, and `machine/` runs an image's entry under the ABI. `refinement.py`
relates that run to the IR's, and `image.py` decides the claim. Nothing here knows which compiler made it.
"""
