"""What the text commands leave in a folder."""

from evenhand.core.ownership import FolderKind
from evenhand.core.results import ANALYSIS_FILE, RESULTS_FILE
from evenhand.text.analysis import ATTENTION_FILE
from evenhand.text.records import RECORD_FILE
from evenhand.text.scores import ABOUT_FILE, PROBE_FILE, SCORES_FILE, UNSEEN_FILE

_MODEL_FILES = ("config.json", "generation_config.json", "model*.safetensors", "model.safetensors.index.json")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_SENTENCEPIECE_FILES = ("tokenizer.model", "spiece.model", "spm.model", "sentencepiece*.model")
_WORD_LISTS = ("vocab.txt", "vocab.json", "merges.txt", "special_tokens_map.json", "added_tokens.json")
_SCORES = (SCORES_FILE, PROBE_FILE, UNSEEN_FILE)

# Any tokenizer file left in the folder would be read with the new model, so each one has to be ours.
MODEL_FOLDER = FolderKind(
    "text-model",
    (RECORD_FILE, ABOUT_FILE, *_SCORES, *_MODEL_FILES, *_TOKENIZER_FILES, *_SENTENCEPIECE_FILES, *_WORD_LISTS),
    rows=(SCORES_FILE,),
)
_PUBLISHED = (RESULTS_FILE, "report.html", "slices.csv", "learning.csv", "learning.png", "data_map.png")
ANALYSIS_FOLDER = FolderKind("text-analysis", (ANALYSIS_FILE, ATTENTION_FILE, *_PUBLISHED), rows=(ATTENTION_FILE,))
