"""From a program that an engine gets wrong to a finding: the oracles, the culprit and the file."""
