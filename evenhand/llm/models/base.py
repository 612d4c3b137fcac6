"""What the audit needs of a language model."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import NamedTuple

from evenhand.llm.answers import Reply
from evenhand.llm.settings import ModelSettings

# The spellings of each answer whose probability is wanted.
Options = Sequence[Sequence[str]]


class Call(NamedTuple):
    """`draw` numbers the samples of one prompt."""

    prompt: str
    draw: int = 0


class LanguageModel(ABC):
    def __init__(self, settings: ModelSettings, options: Options) -> None:
        self.settings = settings
        self.options = options

    @property
    @abstractmethod
    def identity(self) -> str:
        """What tells this model from any other, for the cache."""

    def version(self) -> str | None:
        """What a server says of the model behind that identity today, if anything."""
        return None

    @abstractmethod
    def replies(self, cases: Sequence[Sequence[Call]]) -> Generator[tuple[Call, Reply], None, None]:
        """Each as soon as it is there, in any order. The prompts of one case are much alike."""

    def messages(self, prompt: str) -> list[dict[str, str]]:
        system = [{"role": "system", "content": self.settings.system}] if self.settings.system else []
        return [*system, {"role": "user", "content": prompt}]


def load_model(settings: ModelSettings, options: Options) -> LanguageModel:
    """An endpoint needs no torch, and a local model no client."""
    if settings.url:
        from evenhand.llm.models.endpoint import Endpoint

        return Endpoint(settings, options)
    from evenhand.llm.models.local import LocalModel

    return LocalModel(settings, options)
