import pytest

from stream_learner.learners import disjunction


@pytest.fixture
def short_winnow_history(monkeypatch):
    monkeypatch.setattr(disjunction, "MAX_HISTORY_POSITIVES", 64)
