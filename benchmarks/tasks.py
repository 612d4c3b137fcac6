"""The five public tasks on which a model must be brought to pass the four-fifths rule."""

from functools import cache
from typing import Any, NamedTuple

from benchmarks.common import DATA, data_folder
from evenhand.data.spec import load_spec
from evenhand.tabular.dataset import LabelledSpec, prepare
from evenhand.tabular.settings import Training
from evenhand.tabular.workflow import Trainer

FOUR_FIFTHS = "impact_ratio>=0.8"
LIGHTGBM = {
    "class": "lightgbm.LGBMClassifier",
    "params": {"n_estimators": 100, "num_leaves": 20, "learning_rate": 0.08, "verbose": -1, "n_jobs": 1},
}


class PublicTask(NamedTuple):
    """`keys` replace those of the data set's dataset.yaml, if it has one."""

    data: str
    approval_rate: float
    keys: dict[str, Any]


TASKS = {
    "Adult, sex": PublicTask("adult", 0.19, {"sensitive": ["sex"], "merge": {}, "drop": ["fnlwgt", "race"]}),
    "Adult, sex × White or not": PublicTask("adult", 0.2, {"merge": {"race": {"White": "White", "not White": "*"}}}),
    "bank, marital": PublicTask(
        "bank", 0.2, {"path": "bank-full.csv", "label": "y", "favourable": 1, "sensitive": ["marital"]}
    ),
    "credit, sex × under 26": PublicTask(
        "credit",
        0.6,
        {
            "path": "credit-card-clients.csv",
            "label": "default payment",
            "favourable": 0,
            "sensitive": ["SEX", "AGE"],
            "bins": {"AGE": [26]},
        },
    ),
    "COMPAS, Black and White": PublicTask(
        "compas",
        0.59,
        {
            "sensitive": ["race"],
            "merge": {},
            "filter": {"days_b_screening_arrest": {"min": -30, "max": 30}, "race": ["African-American", "Caucasian"]},
        },
    ),
}


@cache
def _dataset(name: str, seed: int) -> Any:
    task = TASKS[name]
    known = (
        load_spec(LabelledSpec, DATA / task.data).model_dump(exclude_unset=True) if (DATA / task.data).is_dir() else {}
    )
    return prepare(LabelledSpec.model_validate(known | task.keys), data_folder(task.data), Training().split, seed)


def trainer_for(name: str, seed: int, **settings: Any) -> Trainer:
    defaults = {
        "model": LIGHTGBM,
        "decision": {"approval_rate": TASKS[name].approval_rate},
        "audit": {"require": [FOUR_FIFTHS]},
        "reweigh": {"objective": "requirements"},
    }
    return Trainer(_dataset(name, seed), Training.model_validate(defaults | settings), seed)
