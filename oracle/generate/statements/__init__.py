"""The kinds of statement that a slot of the tape can stand for."""
