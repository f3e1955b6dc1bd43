import pytest


@pytest.fixture
def file_factory(tmp_path):
    """A function that writes text or bytes to a file in `tmp_path`, and returns its path."""

    def write_file(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file
