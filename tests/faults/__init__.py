"""The fault bank: mistakes that are put into the compilers from outside, to measure what finds them."""
