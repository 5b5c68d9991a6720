from tests.docs.pages import pages, refreshed


def test_no_generated_part_of_the_manual_is_stale():
    assert [page.name for page in pages()] == ["adapters.md", "opcodes.md"]
    stale = [page.name for page in pages() if page.read_text() != refreshed(page)]
    assert not stale, "refresh them with: make docs"
