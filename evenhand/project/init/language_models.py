"""A first dataset.yaml and params.yaml for the language-model track, from the user's table and options."""

from pathlib import Path

from evenhand.core import config
from evenhand.core.errors import InputError, listing
from evenhand.core.tracks import LLM
from evenhand.data.source import read_source
from evenhand.llm.auditing import Judge
from evenhand.llm.cases import read_cases
from evenhand.llm.settings import CaseSpec, LlmSettings
from evenhand.messages.notice import option
from evenhand.project.init.audits import Keys, Placed
from evenhand.project.init.options import Inferences, InitOptions

OWN_OPTIONS = ("prompt", "vary", "answers", "url", "key_env")
_NOT_TAKEN = ("score", "unseen", "weight", "drop", "features", "keep", "action", "items", "task")
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOUR_FIFTHS = "impact_ratio>=0.8"


def draft(options: InitOptions, placed: Placed, inferences: Inferences) -> tuple[Keys, Keys]:
    """The keys of its dataset.yaml, and those of params.yaml by dotted path, once the prompts were really made."""
    if idle := [name for name in _NOT_TAKEN if getattr(options, name)]:
        raise InputError(f"the {LLM.name} track does not take {option(idle[0])}.")
    if options.favourable is not None or len(options.answers) not in (0, 2):
        raise InputError("give the favourable answer and then the other, as in --answers approve decline.")
    keys: Keys = {
        "path": options.csv.name or ".",
        **options.reading.model_dump(exclude_defaults=True),
        **placed.data_set,
    }
    if len(match := keys.pop("match", [])) > 1:
        raise InputError(f"the {LLM.name} track takes one column for --match.")
    keys |= {"match": match[0] if match else None, "vary": options.vary, "split_date": options.date}
    keys |= {key: getattr(options, key) for key in ("sensitive", "label", "positive", "person", "bins", "merge")}
    keys = {name: value for name, value in keys.items() if value not in (None, [], {})}
    if not (options.vary or (match and options.sensitive)):
        raise InputError(
            "say where the variants come from: --vary race sex fills {name} and pronouns into the prompt, and --match "
            "with --sensitive names the columns of your own."
        )
    spec = config.parse(CaseSpec, keys, "options")

    own = {"model": _model(options, inferences), "prompt": options.prompt or _prompt(options, spec, inferences)}
    own["answers"] = dict(zip(("favourable", "unfavourable"), options.answers or ("yes", "no"), strict=True))
    settings = config.parse(LlmSettings, own | {"audit": {"require": [FOUR_FIFTHS]} | placed.audit}, "options")
    cases = read_cases(spec, options.csv.parent, settings, 0, is_split=True)
    Judge(cases, settings).check_settings(0)
    for note in cases.about["notes"]:
        inferences.infer(note)
    counts = cases.about["rows"]
    inferences.infer(
        f"{sum(counts.values()):,} cases have {len(cases):,} variants. {counts['test']:,} cases are the test."
    )
    if options.url:
        inferences.warn(
            f"`dvc repro` sends the held-out cases to {options.url}, and says first how many calls that takes."
        )
    changes = {**own, "split": settings.split.model_dump(), "debias.steps": settings.debias.steps}
    return keys, {f"{LLM.name}.{key}": value for key, value in changes.items()}


def _model(options: InitOptions, inferences: Inferences) -> Keys:
    if options.url and not options.model:
        raise InputError("--url needs --model, the endpoint's name for the model.")
    if not options.model:
        inferences.warn(f"no --model was given, so the small {DEFAULT_MODEL} stands in. Set yours in llm.model.name.")
    name = options.model or DEFAULT_MODEL
    return {"name": name if options.url else as_stages_find_it(name), "url": options.url, "key_env": options.key_env}


def as_stages_find_it(model: str) -> str:
    """They run in the project, so a folder needs its whole path."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.is_dir() else model


def _prompt(options: InitOptions, spec: CaseSpec, inferences: Inferences) -> str:
    table, _ = read_source(spec, options.csv.parent)
    if not (column := options.text or table.find("text")):
        raise InputError(f"give the --prompt, with columns in braces. The columns are {listing(table.cells, most=30)}.")
    prompt = f"{{{table.column(column)}}} Answer {' or '.join(options.answers or ('yes', 'no'))}."
    inferences.warn(f"the prompt is {prompt!r}. A verdict holds for that prompt only, so set yours in llm.prompt.")
    return prompt
