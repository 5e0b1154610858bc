from types import SimpleNamespace

import pytest

from llm_triage.data import office
from llm_triage.data.office import pictures


@pytest.fixture
def without_ocr(monkeypatch):
    monkeypatch.setattr(pictures, "languages", tuple)


@pytest.fixture
def with_ocr():
    if "eng" not in pictures.languages():
        pytest.skip("Tesseract is not installed")


@pytest.fixture
def opened(tmp_path):
    """A file's running `text`, `all` its readings, and its `gaps`, with those of what it holds."""

    def collect(parts, found):
        for part in parts:
            if isinstance(part, office.OtherFile):
                collect(office.unpack_text(part.path.read_text(), part), found)
            else:
                found.texts.append(part.text)
                found.others += part.other_readings
                found.gaps += part.gaps

    def one(name, content):
        (path := tmp_path / name).write_bytes(content.encode() if type(content) is str else content)
        collect(office.unpack(path, name), found := SimpleNamespace(texts=[], others=[], gaps=[]))
        found.text = "\n".join(filter(None, found.texts))
        found.all = "\n".join([found.text, *found.others])
        return found

    return one
