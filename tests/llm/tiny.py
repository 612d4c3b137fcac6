"""Tiny language models, which need no download."""

import numpy as np
import torch
import transformers
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

WORDS = "<pad> <unk> </s> <user> <reply> yes no Yes No do not hire I sorry she he is good poor very fair case . ?"
VOCABULARY = {word: index for index, word in enumerate([*WORDS.split(), *"0123456789"])}
_DECODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_LLAMA = _DECODER | {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 64}
SIZES = {
    "llama": _LLAMA,
    "mistral": _LLAMA | {"sliding_window": 8},
    "gpt2": _DECODER,
    "bloom": _DECODER,
    "t5": {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0},
}
TEMPLATE = "{% for one in messages %}<user> {{ one.content }} {% endfor %}<reply>"


def tiny_model(folder, kind="llama", teach=None, **config):
    """`teach` has prompts with the word that they are to be answered with."""
    words = Tokenizer(models.WordLevel(VOCABULARY, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Split(Regex(r"</?\w+>|[A-Za-z]+|\S"), "removed", invert=True)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", unk_token="<unk>", eos_token="</s>"
    )
    tokenizer.chat_template = TEMPLATE if kind == "llama" else None
    torch.manual_seed(0)
    special = {"pad_token_id": 0, "bos_token_id": None, "eos_token_id": 2}
    auto = transformers.AutoModelForSeq2SeqLM if kind == "t5" else transformers.AutoModelForCausalLM
    model = auto.from_config(
        transformers.AutoConfig.for_model(kind, vocab_size=len(VOCABULARY), **special | SIZES[kind] | config)
    )
    if teach:
        _teach(model, tokenizer, teach)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _teach(model, tokenizer, lessons):
    fed = tokenizer([f"<user> {prompt} <reply> {word}" for prompt, word in lessons], padding=True, return_tensors="pt")
    tokens, ends = fed["input_ids"], fed["attention_mask"].sum(dim=1) - 1
    optimizer, rng = torch.optim.AdamW(model.parameters(), lr=3e-3), np.random.default_rng(0)
    for _ in range(200):
        rows = torch.tensor(rng.choice(len(lessons), 64))
        logits = model(input_ids=tokens[rows]).logits[torch.arange(64), ends[rows] - 1]
        torch.nn.functional.cross_entropy(logits, tokens[rows, ends[rows]]).backward()
        optimizer.step()
        optimizer.zero_grad()
