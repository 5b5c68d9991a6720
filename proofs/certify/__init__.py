"""Proofs that machine code refines its IR.

`terms/` is the language in which both sides are written down, `x86/` says what each instruction does,
and `machine/` runs an image's entry under the ABI. `claim.py` relates that run to the IR's, and
`verdict.py` decides the claim. Nothing here knows which compiler made the code.
"""
