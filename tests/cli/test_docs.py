"""The manual's commands and examples. The `sh` blocks for a project or a pipeline run in tests/project/."""

import json
import re
import shlex
import shutil
import sys

import pytest
from sklearn.linear_model import LogisticRegression

from tests.helpers import ROOT, documented_commands, evenhand, gap_of, people, tiny_encoder
from tests.manual import BLOCK, agrees, run_page
from tests.project.driver import ENVIRONMENT

pytestmark = pytest.mark.slow

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
WITHOUT_EXAMPLES = [f"docs/{name}.md" for name in ("benchmarks", "glossary", "options")]
WITH_THEIR_OWN_TEST = [
    "README.md",
    "docs/architecture.md",
    "docs/deployed.md",
    "docs/llm.md",
    "docs/pipeline.md",
    "docs/text.md",
]
SELF_CONTAINED = [page for page in PAGES if page not in [*WITHOUT_EXAMPLES, *WITH_THEIR_OWN_TEST]]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def enter_checkout(folder, monkeypatch):
    for name in ("examples", *(f"data/{path.name}" for path in (ROOT / "data").glob("demo_*"))):
        shutil.copytree(ROOT / name, folder / name)
    monkeypatch.chdir(folder)
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    # DVC would otherwise look online for a newer release.
    monkeypatch.setenv("DVC_TEST", "1")
    # These would have the output drawn for a terminal, in colour and at its width.
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    # `compare` shows the branch's name.
    for name, value in {"COUNT": "1", "KEY_0": "init.defaultBranch", "VALUE_0": "master"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    enter_checkout(tmp_path, monkeypatch)
    yield tmp_path
    sys.modules.pop("mine", None)


def compare(examples):
    assert examples
    for source, shown, printed, tolerance in examples:
        assert agrees(shown, printed, tolerance), f"{source}\n\nThe page shows:\n{shown}\nIt printed:\n{printed}"


def statuses(page):
    lines = documented_commands(page).replace("\\\n", "").splitlines()
    return [evenhand(*shlex.split(line, comments=True)[1:]) for line in lines if line.startswith("evenhand ")]


@pytest.mark.parametrize("page", SELF_CONTAINED)
def test_a_page_shows_what_its_examples_print(page, checkout):
    compare(list(run_page(page)))


def test_the_readmes_project_and_the_page_that_continues_in_it(checkout):
    compare([*run_page("README.md"), *run_page("docs/pipeline.md")])


def test_the_text_page_with_a_tiny_model(checkout):
    """A tiny model needs no download. It prints the page's words and counts, but figures of its own."""
    config = checkout / "examples/text.yaml"
    text = re.sub(r"name: [^}]+", f"name: {tiny_encoder(checkout / 'tiny')}", config.read_text())
    config.write_text(text.replace("num_epochs: 2", "num_epochs: 5, learning_rate: 0.003"))
    compare([example._replace(tolerance=1) for example in run_page("docs/text.md")])
    assert statuses("docs/text.md") == [0] * 2
    assert "Data map" in (checkout / "out/analysis/report.html").read_text()


def test_the_language_models_page(checkout):
    from evenhand.pretrained.hub import _hub_problem

    if problem := _hub_problem("google/flan-t5-small", None):
        pytest.skip(problem)
    compare(list(run_page("docs/llm.md")))


def test_the_text_pages_figures_are_those_that_the_pipeline_recorded():
    """The default pipeline trains the page's model on the same data, with the same settings and seed."""
    recorded = json.loads(read("metrics/test/text.json"))
    rows = [" ".join([model, *(f"{value:.3f}" for value in recorded[model].values())]) for model in recorded]
    _, marks, example = next(block for block in BLOCK.findall(read("docs/text.md")) if block[0] == "console")
    table = "\n".join(["...", *recorded["baseline"], "─", *rows, "..."])
    assert agrees(table, example, float(marks.removeprefix(" tolerance=")))


def test_the_readmes_commands(checkout):
    assert statuses("README.md") == [0] * 4
    report = json.loads((checkout / "out/report.json").read_text())
    assert (report["format"], report["rows"]) == (1, 8000)
    assert gap_of(report["changes"], "bpsn_auc", "sex", "ethnicity")["range"]["high"] < -0.03


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_readmes_python():
    frame = people(800)
    features = frame[["y_score"]]
    given = {"X": features, "X_test": features, "y": frame.y_true, "y_test": frame.y_true}
    given |= {"people": frame, "people_test": frame[["sex", "race"]], "classifier": LogisticRegression()}
    [block] = [body for language, _, body in BLOCK.findall(read("README.md")) if language == "python"]
    exec(block, given)


@pytest.mark.parametrize("page", [page for page in PAGES if page not in ["README.md", *WITHOUT_EXAMPLES]])
def test_the_prose_quotes_figures_that_the_examples_show(page):
    figure = re.compile(r"\b\d\.\d{3}\b")
    examples = "".join(body for _, _, body in BLOCK.findall(read(page)))
    prose = re.sub(r"(?m)^\|.*|`[^`]*`", "", BLOCK.sub("", read(page)))
    assert set(figure.findall(prose)) <= set(figure.findall(examples))


def test_the_readmes_headline_figures_are_the_benchmarks():
    figure = re.compile(r"\d+(?:[.,]\d+)*%?")
    headlines = read("README.md").partition("## Headline figures")[2].partition("\n## ")[0]
    assert headlines
    assert set(figure.findall(headlines)) <= set(figure.findall(read("docs/benchmarks.md")))


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\]\((docs/[\w-]+\.md)", read("README.md"))) == set(PAGES) - {"README.md"}


@pytest.mark.parametrize(
    ("shown", "tolerance", "expected"),
    [
        ("fpr=0.05: fail.\n  It is 0.071, or 7.1%, in 729 rows; at most 0.8.", 0, True),
        ("... 0.071, ... 729 rows ...", 0, True),
        ("... 729 ... 0.071 ...", 0, False),
        ("... 0.071", 0, False),
        ("It is ...", 0, False),
        ("", 0, False),
        ("... 0.072 ...", 0, False),
        ("... 0.080, or 8.0% ...", 0.01, True),
        ("... 0.082 ...", 0.01, False),
        ("... −0.071 ...", 0.01, False),
        ("... 8.2% ...", 0.01, False),
        ("... 730 rows ...", 0.01, False),
        ("... at most 0.9.", 0.01, False),
        ("fpr=0.06 ...", 0.01, False),
        ("fpr=0.05: pass ...", 0.01, False),
    ],
)
def test_the_comparison_notices_a_wrong_figure_or_verdict(shown, tolerance, expected):
    assert agrees(shown, "fpr=0.05: fail. It is 0.071, or 7.1%, in 729 rows; at most 0.8.", tolerance) == expected


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read(page)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
