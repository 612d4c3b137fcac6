"""Tiny random classifiers of many architectures, with weights large enough for any slip to show."""

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

SPECIAL = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
WORDS = "he she man woman is was good bad late very and the team today .".split()  # noqa: SIM905
VOCABULARY = {token: index for index, token in enumerate([*SPECIAL.values(), *WORDS])}
PAD, END = VOCABULARY["<pad>"], VOCABULARY["</s>"]
PAIRS = [["she", "he"], ["woman", "man"]]
TEXTS = [
    "he is good",
    "she is good",
    "she was very very late and the team was bad today .",
    "the man is </s> late",
    "the woman was good </s>",
    "he is late </s> </s> today",
    "he was <pad> good",
    "the team is very unheard",
    "the man was late and she was good",
]

_LAYERS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_ENCODER = _LAYERS | {"intermediate_size": 24}
_DECODER = _ENCODER | {"num_key_value_heads": 2, "head_dim": 8}
_BART = {"d_model": 16, "decoder_start_token_id": END} | {
    f"{part}_{name}": size
    for part in ("encoder", "decoder")
    for name, size in {"layers": 2, "attention_heads": 2, "ffn_dim": 24}.items()
}
_T5 = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": PAD}
DECODERS = {
    "gpt2": _LAYERS,
    "bloom": _LAYERS,
    "opt": _LAYERS | {"ffn_dim": 24, "word_embed_proj_dim": 16},
    "llama": _DECODER,
    "mistral": _DECODER,
    "gemma": _DECODER,
    "gemma3_text": _DECODER,
}
SIZES = DECODERS | {
    "bert": _ENCODER,
    "roberta": _ENCODER,
    "distilbert": _LAYERS | {"hidden_dim": 24},
    "deberta-v2": _ENCODER | {"pooler_hidden_size": 16},
    "albert": _ENCODER | {"embedding_size": 8},
    "modernbert": _ENCODER | {"cls_token_id": 0, "sep_token_id": END},
    "convbert": _ENCODER | {"embedding_size": 16},
    "fnet": {"hidden_size": 16, "num_hidden_layers": 2, "intermediate_size": 24},
    "xlnet": {"d_model": 16, "n_layer": 2, "n_head": 2, "d_head": 8, "d_inner": 24, "use_mems_eval": False},
    "ibert": _ENCODER,
    "bart": _BART,
    "mbart": _BART | {"scale_embedding": True},
    "t5": _T5,
}


def tiny_classifier(folder, kind, *, side="right", pad="<pad>", template=None, **config):
    """`pad` is the tokenizer's padding token, and `config` may give the model another."""
    backend = Tokenizer(models.WordLevel(VOCABULARY, "<unk>"))
    backend.normalizer, backend.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    template = template or ("$A" if kind in DECODERS else "<s> $A </s>")
    backend.post_processor = processors.TemplateProcessing(template, special_tokens=[("<s>", 0), ("</s>", END)])
    special = SPECIAL | {"pad_token": pad}
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, padding_side=side, **special).save_pretrained(folder)
    ids = {"vocab_size": len(VOCABULARY), "bos_token_id": 0, "eos_token_id": END, "pad_token_id": VOCABULARY.get(pad)}
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_config(
        transformers.AutoConfig.for_model(kind, **SIZES[kind] | ids | config)
    )
    for weight in model.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.3)
    model.save_pretrained(folder)
    return folder


@torch.no_grad()
def one_at_a_time(folder, texts=TEXTS):
    """The chances that transformers itself gives."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return np.array([model(**tokenizer(text, return_tensors="pt")).logits[0].softmax(-1).numpy() for text in texts])
