import pytest

from benchmarks.page import with_section


@pytest.mark.parametrize("old", ["", "stale\n"])
def test_writing_a_table_leaves_the_rest_of_the_page(old):
    page = "<!-- a -->\n{}<!-- end -->\nprose\n<!-- b -->\n<!-- end -->\n"
    assert with_section(page.format(old), "a", "fresh\n") == page.format("fresh\n")
