"""Which existing files the text commands may replace."""

from pathlib import Path

from evenhand.core import ownership
from evenhand.core.results import ANALYSIS_FILE, RESULTS_FILE, is_results
from evenhand.data.io.exported import is_slice_table, table_from, table_where
from evenhand.text.analysis import ATTENTION_FILE
from evenhand.text.records import RECORD_FILE
from evenhand.text.scores import ABOUT_FILE, PROBE_FILE, SCORES_FILE, UNSEEN_FILE

_MODEL_FILES = ("config.json", "generation_config.json", "model*.safetensors", "model.safetensors.index.json")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_SENTENCEPIECE_FILES = ("tokenizer.model", "spiece.model", "spm.model", "sentencepiece*.model")
_WORD_LISTS = ("vocab.txt", "vocab.json", "merges.txt", "special_tokens_map.json", "added_tokens.json")


def _stands_for_tokenizer(path: Path) -> bool:
    """`save_pretrained` writes word lists only for a tokenizer that has no tokenizer.json."""
    return not path.with_name("tokenizer.json").exists()


# Any tokenizer file left in the folder would be read with the new model, so each one has to be ours.
MODEL_FOLDER = ownership.FolderKind(
    "text-model",
    RECORD_FILE,
    {
        RECORD_FILE: ownership.is_manifest,
        ABOUT_FILE: ownership.json_with("classes"),
        **dict.fromkeys([SCORES_FILE, PROBE_FILE, UNSEEN_FILE], table_where(lambda columns: "truncated" in columns)),
        **dict.fromkeys([*_MODEL_FILES, *_TOKENIZER_FILES, *_SENTENCEPIECE_FILES], Path.is_file),
        **dict.fromkeys(_WORD_LISTS, _stands_for_tokenizer),
    },
)
ANALYSIS_FOLDER = ownership.FolderKind(
    "text-analysis",
    ANALYSIS_FILE,
    {
        ANALYSIS_FILE: ownership.json_with("data_map", "attention"),
        ATTENTION_FILE: table_from("row", "text"),
        RESULTS_FILE: is_results,
        "report.html": ownership.is_page,
        "slices.csv": is_slice_table,
        "learning.csv": table_from("step", "right_chance", "flip_chance"),
        "learning.png": ownership.is_figure,
        "data_map.png": ownership.is_figure,
    },
)
