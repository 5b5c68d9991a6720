"""From a program that an engine gets wrong to a finding: the oracles, the part at fault and the file."""
