import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent


def public_data(name):
    """The path of a public data set's file. A test that needs it is skipped where it is absent."""
    path = Path(os.environ.get("EVENHAND_DATA", ROOT / "data")) / name
    if not path.is_file():
        pytest.skip(f"{name} is not in $EVENHAND_DATA")
    return path.resolve()


def people(rows=600, seed=0, ties=False):
    """Predictions in which women get lower scores than their labels warrant."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"sex": rng.choice(["F", "M"], rows), "race": rng.choice(list("abc"), rows)})
    frame["y_true"] = rng.integers(0, 2, rows)
    logit = 1.5 * frame.y_true - 0.8 * (frame.sex == "F") + rng.normal(-0.4, 1, rows)
    frame["y_score"] = (1 / (1 + np.exp(-logit))).round(1 if ties else 15)
    frame["y_pred"] = (frame.y_score >= 0.5).astype(int)
    return frame


def staff(rows=600, seed=0):
    """Skewed pay, which is lower for women mostly through their grade, and a prediction that misses the rest."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"sex": rng.choice(["F", "M"], rows), "race": rng.choice(list("abc"), rows)})
    level = rng.binomial(3, np.where(frame.sex == "F", 0.35, 0.55))
    frame = frame.assign(grade=np.array(list("WXYZ"))[level], years=rng.integers(0, 30, rows))
    frame["y_score"] = 30_000 * np.exp(0.25 * level + 0.01 * frame.years)
    frame["y_true"] = (frame.y_score * np.exp(rng.normal(-0.05 * (frame.sex == "F"), 0.2))).round(2)
    return frame


def audit_frame(frame, sensitive=("sex", "race"), **options):
    from evenhand import audit

    arrays = {name: frame[name] for name in ("y_true", "y_pred", "y_score") if name in frame}
    return audit(**arrays, sensitive_features=frame[list(sensitive)], **options)


def slice_of(report, **values):
    return next(entry for entry in report["slices"] if entry["slice"] == values)


def gap_of(report, metric, *by):
    return next(gap for gap in report["gaps"] if gap["metric"] == metric and gap["by"] == list(by))


def parity_of(report, *by):
    return next(entry for entry in report["parity"] if entry["by"] == list(by))


def selections(**groups):
    """Rows from each group's (selected, size)."""
    rows = [(name, int(index < chosen)) for name, (chosen, size) in groups.items() for index in range(size)]
    return pd.DataFrame(rows, columns=["group", "y_pred"])


def training_config(folder, data=(), **settings):
    """A configuration beside a small copy of the synthetic loans."""
    from evenhand.tabular.synthetic import make_loans

    make_loans(2000).to_csv(folder / "loans.csv", index=False)
    spec = {"path": "loans.csv", "label": "approved", "sensitive": ["sex", "ethnicity"], "drop": ["applicant_id"]}
    (folder / "train.json").write_text(json.dumps({"data": spec | dict(data), **settings}))
    return folder / "train.json"


def evenhand(*arguments):
    """Run a command in this process, and return its exit status."""
    from evenhand.cli.app import run
    from evenhand.core.console import guarded

    return guarded(lambda: run([str(argument) for argument in arguments]))


def tiny_encoder(folder, texts=None):
    """A small random BERT that knows the words of these texts, or of the generated appraisals."""
    import torch
    import transformers

    from evenhand.text import swap_gender
    from evenhand.text.synthetic import make_appraisals

    text = " ".join(make_appraisals().text if texts is None else texts)
    words = sorted(set(re.findall(r"\w+|[^\w\s]", f"{text} {swap_gender(text)} someone".lower())))
    vocabulary = {word: index for index, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(vocabulary), max_position_embeddings=64, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


def simulated(environment, *agents, folder=Path(), seed=0, **settings):
    """Each agent's results."""
    from evenhand.simulate.scenarios import run_scenario
    from evenhand.simulate.settings import Scenario

    return run_scenario(Scenario(environment=environment, agents=agents, **settings), seed, "test", folder)["agents"]


def documented_commands(page):
    """A page's `sh` blocks. Those marked `bash` need downloads or other machines, and are not run."""
    return "\n".join(re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


def said(report):
    """What it prints, without the line breaks."""
    return " ".join(str(report).split())
