"""What is public stays: exported names and their arguments, commands, flags, exit codes and JSON members."""

from tests.api.surface import RECORD, surface


def test_the_public_surface_is_as_recorded():
    recorded, present = set(RECORD.read_text().splitlines()), set(surface())
    assert sorted(recorded - present) == [], "programs outside the project rely on these"
    assert sorted(present - recorded) == [], (
        "to make these public for good, run `python -m tests.api.surface`"
    )
