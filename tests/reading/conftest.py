from collections.abc import Callable

import polars as pl
import pytest

from ppl_models.errors import InputError
from ppl_models.reading import read


@pytest.fixture(scope="session")
def answered() -> Callable[[pl.DataFrame], dict[str, str | None]]:
    """Each message's text, with that of its parent."""

    def answered(messages: pl.DataFrame) -> dict[str, str | None]:
        texts = dict(messages.select("id", "text").rows())
        return {text: texts.get(parent) for text, parent in messages.select("text", "parent_id").rows()}

    return answered


@pytest.fixture(scope="session")
def refusal() -> Callable[..., str]:
    """The one line with which reading is refused."""

    def refusal(*sources: object, **options: object) -> str:
        with pytest.raises(InputError) as caught:
            read(*sources, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal
