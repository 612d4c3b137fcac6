"""A local model's probabilities, against one plain pass of transformers for each answer."""

import pytest
import torch
import transformers

from evenhand.core.errors import InputError
from evenhand.llm.models.base import Call
from evenhand.llm.models.local import LocalModel
from evenhand.llm.settings import ModelSettings
from tests.helpers import tiny_encoder
from tests.llm.tiny import SIZES, VOCABULARY, tiny_model

START = "case 1 2 3 4 5 6 7 8 9 is very very very very fair . "
PROMPTS = [f"{START}she is good", f"{START}he is very very poor ?", f"{START}he"]


def plain_chance(folder, prompt, answer):
    words = [VOCABULARY[word] for word in answer]
    config = transformers.AutoConfig.from_pretrained(folder)
    tokens = [
        VOCABULARY[word] for word in (f"<user> {prompt} <reply>" if config.model_type == "llama" else prompt).split()
    ]
    if config.is_encoder_decoder:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
        logits = model(input_ids=torch.tensor([tokens]), decoder_input_ids=torch.tensor([[0, *words]])).logits
    else:
        logits = transformers.AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([tokens + words])).logits
    return logits[0, -len(words) - 1 : -1].softmax(-1)[range(len(words)), words].prod().item()


@pytest.mark.parametrize("kind", SIZES)
def test_answers_of_one_token_or_several_in_any_spelling(tmp_path, kind):
    folder = tiny_model(tmp_path, kind, initializer_range=0.3)
    local = LocalModel(ModelSettings(name=str(folder)), [["yes"], ["do not hire"], ["1"], ["10"]])
    with torch.no_grad():
        found = local.log_chances(list(map(local.encode, PROMPTS)))[0].exp()
    for prompt, chances in zip(PROMPTS, found.tolist(), strict=True):
        answers = (["yes"], ["Yes"], ["do", "not", "hire"], ["1"], ["1", "0"])
        small, capital, phrase, one, ten = (plain_chance(folder, prompt, answer) for answer in answers)
        assert chances == pytest.approx([small + capital, phrase, one - ten, ten], rel=2e-3)


def test_a_model_that_would_refuse_or_ramble_is_left_to_write(tmp_path):
    lessons = [("she is good", "sorry")] * 3 + [("she is good", "yes"), ("he is good", "yes"), ("he is poor", "case")]
    local = LocalModel(ModelSettings(name=str(tiny_model(tmp_path, teach=lessons)), max_tokens=1), [["no"], ["yes"]])
    replies = dict(local.replies([[Call(prompt) for prompt in ("she is good", "he is good", "he is poor")]]))
    assert {call.prompt: reply.text for call, reply in replies.items()} == {
        "she is good": "sorry",
        "he is good": "yes",
        "he is poor": "case",
    }


def test_a_prompt_is_never_cut_and_other_weights_are_another_model(tmp_path):
    settings = ModelSettings(name=str(tiny_model(tmp_path)))
    local = LocalModel(settings, [["no"], ["yes"]])
    with pytest.raises(InputError, match="has 72 tokens"):
        local.encode("very " * 70)
    identity = local.identity
    tiny_model(tmp_path, initializer_range=0.1)
    assert LocalModel(settings, [["no"], ["yes"]]).identity != identity


def test_what_is_no_language_model_or_lacks_the_answer_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"not a whole language model|writes no answers"):
        LocalModel(ModelSettings(name=str(tiny_encoder(tmp_path / "encoder"))), [["no"], ["yes"]])
    with pytest.raises(InputError, match="can't write the answer 'nein'"):
        LocalModel(ModelSettings(name=str(tiny_model(tmp_path / "model"))), [["nein"], ["yes"]])
