import pytest


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes, untranslated, under a name."""

    def save(content, name="in.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save
