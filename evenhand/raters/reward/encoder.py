"""A reward model on a Hugging Face model: a sequence classifier with one output, which is what TRL takes."""

from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from tokenizers import processors
from torch import Tensor, nn

from evenhand.core.errors import InputError
from evenhand.pretrained.hub import loading, refuse_without_words
from evenhand.pretrained.sequences import SequenceModel, check_body
from evenhand.pretrained.training import Checkpoint, optimise
from evenhand.raters.feedback import Comparisons
from evenhand.raters.reward.linear import texts_of
from evenhand.raters.settings import EncoderSettings

# A conversation is read as in training.
_CHAT_TEMPLATE = "{{ messages | map(attribute='content') | map('trim') | join('\\n') }}"


def inputs_of(items: pd.DataFrame) -> list[str]:
    """The prompt and the text as one string, as TRL gives them to a reward model."""
    prompts = items["prompt"] if "prompt" in items else [""] * len(items)
    return [f"{prompt}\n{text}" if prompt else text for prompt, text in zip(prompts, texts_of(items), strict=True)]


def _as_trl_reads(tokenizer: Any, *, needs_end_token: bool) -> Any:
    """TRL asks for no special tokens. This tokenizer never adds any, so all callers get the reward that was judged."""
    backend = tokenizer.backend_tokenizer
    if not needs_end_token:
        backend.post_processor = processors.Sequence([])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=tokenizer.model_max_length,
        # Two options share their beginning, so it is the end of a long text that must be read.
        truncation_side="left",
        chat_template=_CHAT_TEMPLATE,
        **tokenizer.special_tokens_map,
    )


class Encoder(SequenceModel):
    """Its reward is linear in what reaches its last layer, so every method for features applies to it."""

    def __init__(self, settings: EncoderSettings, seed: int = 0) -> None:
        name = str(settings.name)
        torch.manual_seed(seed)
        with loading(
            name, "a reward model", settings.revision, trust_remote_code=settings.trust_remote_code
        ) as options:
            config = transformers.AutoConfig.from_pretrained(**options)
            config.id2label, config.label2id, config.problem_type = {0: "reward"}, {"reward": 0}, "regression"
            tokenizer = transformers.AutoTokenizer.from_pretrained(**options)
            model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
                config=config, dtype=torch.float32, ignore_mismatched_sizes=True, output_loading_info=True, **options
            )
        refuse_without_words(name, tokenizer)
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(f"{name} has no tokenizer.json, nor one that can be converted. Choose another model.")
        check_body(name, model, report)
        tokenizer = _as_trl_reads(tokenizer, needs_end_token=config.is_encoder_decoder)
        super().__init__(name, model, tokenizer, settings.device, settings.max_length)
        heads = [path for path, one in model.named_modules() if isinstance(one, nn.Linear) and one.out_features == 1]
        if not heads:
            raise InputError(f"{name} does not end in a linear layer, so it can't be made a reward model.")
        self._head = heads[-1]

    def embed(self, texts: list[str]) -> np.ndarray:
        """What reaches the last layer."""
        head = self.model.get_submodule(self._head)
        self.model.set_submodule(self._head, nn.Identity())
        try:
            return self.outputs(texts)
        finally:
            self.model.set_submodule(self._head, head)

    def set_head(self, coefficients: np.ndarray, centre: np.ndarray) -> None:
        """The `centre` of the embeddings gets a reward of 0, if the layer has a bias."""
        head = self.model.get_submodule(self._head)
        with torch.no_grad():
            head.weight.copy_(torch.tensor(coefficients[None]))
            if head.bias is not None:
                head.bias.fill_(-float(centre @ coefficients))

    def fine_tune(
        self,
        texts: list[str],
        comparisons: Comparisons,
        weights: np.ndarray,
        settings: EncoderSettings,
        seed: int,
        checkpoint: Checkpoint | None,
    ) -> None:
        """On the Bradley-Terry loss, with a weight for each comparison. A distinct pair is one example."""
        questions, encodings = comparisons.questions, self.encode(texts)
        counts = np.bincount(questions.of_comparison, weights)
        wins = np.bincount(questions.of_comparison, weights * questions.outcome)
        counted, won = (
            torch.tensor(one / counts.mean(), dtype=torch.float32, device=self.device) for one in (counts, wins)
        )

        def step(rows: np.ndarray) -> tuple[Tensor, list[float]]:
            items, place = np.unique([questions.first[rows], questions.second[rows]], return_inverse=True)
            first, second = self.logits([encodings[item] for item in items])[place.reshape(2, -1), 0]
            loss = (counted[rows] * nn.functional.softplus(first - second) - won[rows] * (first - second)).mean()
            return loss, [loss.item()]

        # An epoch shows each text a few times, and not once for every other text.
        rng, size = np.random.default_rng(seed), min(len(counts), 4 * len(texts))
        orders = (rng.permutation(len(counts))[:size] for _ in range(settings.epochs))
        epochs = [np.array_split(order, -(-size // settings.batch_size)) for order in orders]
        optimise(
            self.model,
            step,
            epochs,
            settings.learning_rate,
            seed,
            scales_loss=self.needs_loss_scaling,
            checkpoint=checkpoint,
        )
