"""Campaigns that send small functions through LLVM's passes, and check the results with `equiv`."""
