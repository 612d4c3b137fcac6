"""What `init` infers, what it leaves to the user, and what it leaves on disk."""

import inspect
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from evenhand.cli import init as commands
from evenhand.cli.options import with_declared_options
from evenhand.core import config
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.data.table import ReadOptions
from evenhand.project.init.repository import Repository
from evenhand.tabular.dataset import LabelledSpec, prepare
from tests.helpers import ROOT, evenhand
from tests.project.driver import Project

pytestmark = pytest.mark.slow

ROWS = 600
TABULAR = ("--label", "approved", "--sensitive", "sex")
LOG = ("--track", "recommend", "--action", "item", "--label", "click", "--sensitive", "sex")


def table(**columns):
    rng = np.random.default_rng(0)
    usual = {"debt": rng.normal(size=ROWS).round(2), "sex": rng.choice(["F", "M"], ROWS)}
    return pd.DataFrame(usual | {name: rng.permutation(np.resize(values, ROWS)) for name, values in columns.items()})


def log(name):
    """The first of two items is offered with a chance that depends on `debt`."""
    frame = table(click=[0, 1])
    first = np.where(frame.debt > 0, 0.9, 0.6)
    item = np.where(np.random.default_rng(1).random(ROWS) < first, "a", "b")
    return frame.assign(item=item, **{name: np.where(item == "a", first, 1 - first).round(2)})


@pytest.fixture
def init(tmp_path, capsys, monkeypatch):
    """Runs `init` without its slow calls to DVC. Gives the keys of the dataset.yaml, or None, and what was printed."""
    monkeypatch.setattr(Repository, "set_up", lambda self, data: [])
    monkeypatch.setattr(Repository, "commit", lambda self, paths: True)

    def run(frame, *options):
        frame.to_csv(tmp_path / "a.csv", index=False)
        status = evenhand("init", tmp_path / "p", "--csv", tmp_path / "a.csv", *options)
        printed = capsys.readouterr()
        assert (status, (tmp_path / "p").exists()) in ((0, True), (2, False)), printed.err
        return None if status else config.read_mapping(tmp_path / "p/data/a/dataset.yaml"), printed

    return run


def prepared(tmp_path):
    folder = tmp_path / "p/data/a"
    return prepare(load_spec(LabelledSpec, folder), folder, SplitSettings(), 0)


@pytest.mark.parametrize("name", ["race_code", "Ethnicity", "derivedRace", "age_group", "v17"])
def test_each_code_of_an_attribute_is_a_group(init, tmp_path, name):
    codes = [1, 2, 3, 4, 5, 6, 21, 22, 23, 24, 25, 26]
    _, printed = init(table(approved=[0, 1], **{name: codes}), "--label", "approved", "--sensitive", name)
    assert set(prepared(tmp_path).sensitive[name]) == set(map(str, codes))
    assert ("may hold codes" in printed.err) == (name == "v17")


@pytest.mark.parametrize(
    ("name", "options", "edges"),
    [("age", [], [40, 59]), ("v17", ["--bins", "v17"], [40, 59]), ("age", ["--bins", "age=25,45.5"], [25, 45.5])],
)
def test_a_quantity_is_cut_into_bands(init, name, options, edges):
    keys, _ = init(
        table(approved=[0, 1], **{name: range(20, 80)}), "--label", "approved", "--sensitive", name, *options
    )
    assert keys["bins"][name] == edges


def test_many_unexplained_numbers_are_left_to_the_user(init, tmp_path):
    frame, options = table(approved=[0, 1], v17=range(60)), ("--label", "approved", "--sensitive", "v17")
    keys, printed = init(frame, *options)
    assert (keys, "--categorical v17" in printed.err, "--bins v17" in printed.err) == (None, True, True)
    init(frame, *options, "--categorical", "v17")
    assert prepared(tmp_path).sensitive["v17"].nunique() == 60


def test_features_that_are_codes(init, tmp_path):
    names = ["occupation_code", "zipcode", "years_in_state", "region_population", "income", "v1", "v2", "branch"]
    frame = table(approved=[0, 1], **{name: [10, 20, 35] for name in names})
    _, printed = init(frame, *TABULAR, "--categorical", "v2", "--numeric", "branch")
    inputs = prepared(tmp_path).about["inputs"]
    assert {name for name in inputs if inputs[name]["type"] == "category"} == {"occupation_code", "zipcode", "v2"}
    assert "read as quantities: 'years_in_state', 'region_population', 'v1'." in printed.err


@pytest.mark.parametrize(
    ("name", "values", "options", "positive", "favourable"),
    [
        ("risk", ["good", "good", "bad"], [], "good", 1),
        ("risk", ["good", "bad"], ["--positive", "bad"], "bad", 0),
        ("risk", ["good", "bad"], ["--favourable", "0"], "bad", 0),
        ("status", ["Approved", "Approved", "Not approved"], [], "Approved", 1),
        ("status", ["Fully Paid", "Fully Paid", "Charged Off"], [], "Fully Paid", 1),
        ("status", ["fraud", "no fraud"], [], "fraud", 0),
        ("status", ["granted", "denied", "referred"], ["--positive", "denied"], "denied", 0),
        ("loanApproved", ["yes", "no"], [], "yes", 1),
        ("approved", [0, 1], ["--positive", "0"], "0", 0),
        ("two_year_recid", [0, 1], [], "1", 0),
        ("not_approved", [0, 1], [], "1", 0),
        ("defaulted", [0, 1], ["--favourable", "1"], "1", 1),
        ("y", [0, 1], [], "1", None),
        ("credit_risk", [0, 1], [], "1", None),
        ("admitted_to_prison", [0, 1], [], "1", None),
        ("eviction_request", ["granted", "denied"], [], "granted", None),
        ("paid_late", [0, 1], [], "1", None),
        ("approved", [1, 2], ["--positive", "2"], "2", None),
    ],
)
def test_which_value_is_good_for_the_person(init, name, values, options, positive, favourable):
    keys, printed = init(table(**{name: values}), "--label", name, "--sensitive", "sex", *options)
    assert (keys["positive"], keys.get("favourable")) == (positive, favourable)
    assert ("nothing says whether" in printed.err) == (favourable is None)


@pytest.mark.parametrize("values", [[1, 1, 2], ["A", "A", "B"], ["high", "low"], ["denied", "rejected"]])
def test_the_rarer_value_is_never_taken_for_the_positive_one(init, values):
    keys, printed = init(table(approved=values), *TABULAR)
    assert (keys, f"--positive={values[-1]}" in printed.err, "--favourable" in printed.err) == (None, True, True)


@pytest.mark.parametrize(
    ("options", "positives"),
    [
        (["--positive", "3"], {3}),
        (["--bins", "grade=3", "--positive", ">=3"], {3, 4}),
        (["--merge", "grade:granted=1,2", "--merge", "grade:denied=*"], {1, 2}),
    ],
)
def test_a_label_with_many_values(init, tmp_path, options, positives):
    frame = table(grade=[1, 2, 3, 4])
    init(frame, "--label", "grade", "--sensitive", "sex", *options)
    assert prepared(tmp_path).outcomes["label"].tolist() == frame.grade.isin(positives).tolist()


@pytest.mark.parametrize("name", ["propensity_score", "Propensity", "pscore", "action_prob", "loggingProbability"])
def test_a_logs_propensity_is_no_feature(init, name):
    keys, printed = init(log(name), *LOG)
    assert (keys["propensity"], "does not fit" in printed.err) == (name, False)


@pytest.mark.parametrize("name", ["churn_propensity", "p", "prob_shown"])
@pytest.mark.parametrize("answer", ["--propensity", "--numeric", "--drop"])
def test_a_column_that_may_be_the_propensity_is_asked_about(init, name, answer):
    keys, printed = init(log(name), *LOG)
    assert (keys, f"{answer} {name}" in printed.err) == (None, True)
    keys, _ = init(log(name), *LOG, answer, name)
    assert (keys.get("propensity") == name, keys.get("drop") == [name]) == (
        answer == "--propensity",
        answer == "--drop",
    )


def test_one_fixed_actions_chance_is_no_propensity(init):
    _, printed = init(log("propensity").assign(propensity=lambda rows: np.where(rows.debt > 0, 0.9, 0.6)), *LOG)
    assert "does not fit" in printed.err


def test_a_recommender_does_not_seek_a_harm(init):
    frame = log("propensity").rename(columns={"click": "churned"})
    keys, _ = init(frame, *LOG, "--label", "churned")
    assert keys["positive"] == "0"


@pytest.mark.parametrize("word", ["Exempt", "not known", "-none-"])
def test_the_advice_for_a_word_among_numbers_works(init, tmp_path, word):
    frame = table(approved=[0, 1], ltv=[word, *range(59)])
    _, printed = init(frame, *TABULAR)
    init(frame, *TABULAR, *shlex.split(re.search(r"give (--missing.*?)\. ", printed.err)[1]))
    assert prepared(tmp_path).features["ltv"].isna().sum() == ROWS / 60


def test_init_takes_every_option_that_reading_and_its_own_messages_advise():
    files = [*(ROOT / "evenhand/project/init").glob("*.py"), *(ROOT / "evenhand/data").glob("*.py")]
    advice = r"(?:[Ss]et|under|with|[Cc]onsider|need) `(\w+)`"
    advised = {key for file in files for key in re.findall(advice, file.read_text())} & set(LabelledSpec.model_fields)
    assert {"categorical", "bins", "merge"} <= advised
    command = with_declared_options(commands.init, is_run=True)
    assert (advised - {"path"}) | set(ReadOptions.model_fields) <= set(inspect.signature(command).parameters)


def test_a_refusal_names_the_option_for_a_key(init):
    _, printed = init(table(approved=[0, 1], who=[f"p{row}" for row in range(ROWS)]), *TABULAR, "who")
    assert "`categorical` (--categorical)" in printed.err


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*") if "objects" not in path.parts}


@pytest.mark.parametrize(
    ("file", "text", "is_repository", "place", "message"),
    [
        (".gitignore", "data/\n", True, ".", "'data/' in"),
        (".gitignore", "data/\n", True, "new/project", "'data/' in"),
        (".gitignore", "*.dvc\n", False, ".", "'*.dvc' in"),
        (".gitignore", "*.yaml\n", True, ".", "'*.yaml' in"),
        ("models", "mine", False, ".", "already has 'models'"),
        ("metrics/validation/tabular.json", "mine", True, ".", "already has 'metrics/validation/tabular.json'"),
        # Only DVC itself finds this one, after the files are written.
        (".dvcignore", "*.csv\n", True, ".", "no project was made"),
        (".dvcignore", "*.csv\n", False, ".", "no project was made"),
    ],
)
def test_a_failure_leaves_nothing_behind(tmp_path, capsys, file, text, is_repository, place, message):
    table(approved=[0, 1]).to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)
    if is_repository:
        Project(tmp_path).run("bash", "-ec", "git init --quiet && git add a.csv")
    before = contents(tmp_path)
    assert evenhand("init", tmp_path / place, "--csv", tmp_path / "a.csv", *TABULAR) == 2
    assert (message in capsys.readouterr().err, contents(tmp_path)) == (True, before)


def test_the_users_files_stay_as_they_are_and_the_advised_commit_holds_no_data(tmp_path, capsys):
    home = Project(tmp_path)
    home.run("bash", "-ec", "git init --quiet && mkdir plots models && echo '*.svg' | tee {.,plots,models}/.gitignore")
    table(approved=[0, 1]).to_csv(tmp_path / "a.csv", index=False)
    before = contents(tmp_path)
    assert evenhand("init", tmp_path, "--csv", tmp_path / "a.csv", *TABULAR) == 0
    assert before.items() <= contents(tmp_path).items()
    printed = capsys.readouterr()
    assert "Move or ignore the original" in printed.err
    home.run("bash", "-ec", "mkdir -p metrics && touch dvc.lock && " + re.search("git add .*", printed.out)[0])
    tracked = home.run("git", "ls-files").split()
    assert [name for name in tracked if "csv" in name] == ["data/a/a.csv.dvc"]


def test_a_copy_of_an_attribute_among_the_features_draws_a_warning(init):
    frame = table(approved=[0, 1], town=["a", "b"])
    _, printed = init(frame.assign(gender=frame.sex.map({"F": "Female", "M": "Male"})), *TABULAR)
    assert re.findall(r"'(\w+)' gives 'sex' away", printed.err) == ["gender"]


def test_a_protected_attribute_that_nobody_named_is_left_out(init, tmp_path):
    frame = table(approved=[0, 1], ethnicity=["a", "b"], q7=["Catholic", "Muslim", "None"], account_age=[1, 2, 7])
    keys, printed = init(frame, *TABULAR)
    found = re.findall(r"'(\w+)' looks like a protected attribute \((.*?)\)", printed.err)
    assert found == [("ethnicity", "race or ethnicity"), ("q7", "religion")]
    assert (keys["drop"], list(prepared(tmp_path).features)) == (["ethnicity", "q7"], ["account_age", "debt"])


@pytest.mark.parametrize(("option", "features"), [("--keep", ["debt", "ethnicity"]), ("--features", ["ethnicity"])])
def test_it_is_a_feature_if_asked_for(init, tmp_path, option, features):
    _, printed = init(table(approved=[0, 1], ethnicity=["a", "b"]), *TABULAR, option, "ethnicity")
    assert (list(prepared(tmp_path).features), "protected" in printed.err) == (features, False)


def test_a_recommender_is_not_sent_after_more_of_a_cost(init):
    keys, printed = init(log("propensity").assign(click=np.arange(ROWS) * 1.5), *LOG, "--favourable", 0)
    assert keys is None
    assert "To seek less" in printed.err


def test_recommends_own_columns_keep_their_roles_and_only_known_keys_are_suggested(init, tmp_path):
    served = log("recommendation_chance").rename(columns={"item": "recommendation"})
    served = served.assign(recommendation_name=served.recommendation.str.upper() + " card")
    keys, _ = init(served, "--track", "recommend", "--action", "recommendation", *LOG[4:])
    assert (keys["propensity"], keys["items"]) == ("recommendation_chance", {"name": "recommendation_name"})
    assert "favourable" not in (tmp_path / "p/data/a/dataset.yaml").read_text()
