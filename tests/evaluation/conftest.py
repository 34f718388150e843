import pytest

from ppl_models.fitting import running


@pytest.fixture
def fits(monkeypatch):
    """The name and options of each fit that a suite runs."""
    made, fit = [], running.fit

    def counted(model, corpus, **options):
        made.append((model.name, options))
        return fit(model, corpus, **options)

    monkeypatch.setattr(running, "fit", counted)
    return made
