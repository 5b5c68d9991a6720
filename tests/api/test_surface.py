"""What is public changes only on purpose: exported names and their arguments, commands, flags and so on."""

from tests.api.surface import RECORD, surface


def test_the_public_surface_is_as_recorded():
    assert sorted(RECORD.read_text().splitlines()) == sorted(surface()), (
        "run `python -m tests.api.surface`, and give an upgrade step for each line that goes"
    )
