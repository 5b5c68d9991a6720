"""Each operation's meaning, written once over an algebra of values."""
