import pytest

from llm_triage.core.settings import Loading, Reading
from llm_triage.data.data import open_corpora


@pytest.fixture(scope="session")
def read():
    """The one corpus in a source."""

    def one(source, role="forget", name=None, **options):
        specs = {name: source} if name else source
        (corpus,) = open_corpora(specs, role, Reading(**options), Loading(quiet=True))
        return corpus

    return one


@pytest.fixture(scope="session")
def texts(read):
    return lambda source, **options: [document.text for document in read(source, **options)]


@pytest.fixture
def write(tmp_path):
    def one(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return one
