"""The files of a model's folder."""

from collections.abc import Collection
from pathlib import Path

from evenhand.core.results import RESULTS_FILE

_MODEL_FILES = ("config.json", "generation_config.json", "model*.safetensors", "model.safetensors.index.json")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_SENTENCEPIECE_FILES = ("tokenizer.model", "spiece.model", "spm.model", "sentencepiece*.model")
_WORD_LISTS = ("vocab.txt", "vocab.json", "merges.txt", "special_tokens_map.json", "added_tokens.json")
# What `save_pretrained` may write, as patterns of names.
SAVED_FILES = (*_MODEL_FILES, *_TOKENIZER_FILES, *_SENTENCEPIECE_FILES, *_WORD_LISTS)
# The results of training, with their page, tables and figure.
PUBLISHED_FILES = (RESULTS_FILE, "report.html", "slices.csv", "learning.csv", "learning.png")


def model_beside(configuration: Path, name: str) -> str:
    """A model's folder, like the data's, is relative to the configuration. Any other name stays as it is."""
    folder = configuration.parent / name
    return str(folder) if folder.is_dir() else name


def model_files(*models: str | None, beside: Collection[str] = ()) -> list[Path]:
    """The files that are read of those models that are folders, and those of Evenhand's that are named `beside`."""
    files = (path for model in filter(None, models) for path in Path(model).expanduser().glob("*"))
    patterns = (*SAVED_FILES, "*.safetensors", "adapter_config.json", "*.bin", "*.py", *beside)
    return [path for path in files if any(map(path.match, patterns))]
