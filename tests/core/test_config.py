import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import InputError
from evenhand.core import config
from evenhand.core.params import Params
from evenhand.fairness.spec import AuditSpec
from evenhand.mitigate.settings import SearchSettings
from evenhand.recommend.settings import RecommendParams
from evenhand.tabular.settings import TabularParams
from evenhand.text.settings import TextParams
from tests.helpers import ROOT


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "groups.yaml").write_text(text, encoding)
    return config.load(AuditSpec, tmp_path / "groups.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scalars_are_read_as_people_mean_them(tmp_path, encoding):
    groups = load(tmp_path, "threshold: 1e-3\r\nsensitive: country\r\nreference: {country: no, zip: 01234}", encoding)
    assert (groups.threshold, groups.sensitive, groups.reference) == (
        0.001,
        ["country"],
        {"country": "no", "zip": "01234"},
    )


@pytest.mark.parametrize("text", ["no", "on", "01234", "0x1F", "0o17", "1:30", "2024-03-31", ".inf", "="])
def test_what_yaml_would_convert_stays_text(tmp_path, text):
    (tmp_path / "a.yaml").write_text(f"value: {text}\n{text}: key")
    assert config.read_mapping(tmp_path / "a.yaml") == {"value": text, text: "key"}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('\t{"a"\n:\t["\\ud83d\\ude00", "x\x85y", "b, //c"]}', ["😀", "x\x85y", "b, //c"]),
        ('// Why\n{\n\t"a": [1e-3, // small\n "b",],\n}', [0.001, "b"]),
    ],
)
def test_json_is_read_as_programs_and_people_write_it(tmp_path, text, values):
    (tmp_path / "a.json").write_text(text, "utf-8")
    assert config.read_mapping(tmp_path / "a.json") == {"a": values}


def test_changing_a_mapping_does_not_change_the_next_reading(tmp_path):
    (tmp_path / "a.yaml").write_text("a: [1]")
    config.read_mapping(tmp_path / "a.yaml")["a"].append(2)
    assert config.read_mapping(tmp_path / "a.yaml") == {"a": [1]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min_sise: 3", "Did you mean 'min_size'"),
        ("min_size: 3\nmin_size: 4", "appears twice"),
        ('{"min_size": 3, "min_size": 4}', "appears twice"),
        ("<<: {top_k: 3}\nmin_size: 3\nmin_size: 4", "line 3: the key 'min_size' appears twice"),
        ("exclude_missing: !!bool maybe", "not valid YAML"),
        ("min_size: -1", "min_size: should be greater than or equal to 0"),
        ("min_size: true", "must be a number"),
        ("threshold: 0.5\ntop_k: 3", "Give one"),
        ("format: 2", "format"),
        ("bins:\n\tage: [3]", "not tabs"),
        ("a: &a [*a]", "nested too deeply"),
        (
            "a: &a [1, 1]\n" + "".join(f"a{n}: &a{n} [*a{n - 1 or ''}, *a{n - 1 or ''}]\n" for n in range(1, 20)),
            "expands",
        ),
    ],
)
def test_slips_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from([*':-{}[],\n "&*!?#', "sensitive", "require", "bins", "groups", "1", "a", ": "]), max_size=14
    )
)
def test_any_text_ends_in_settings_or_our_own_error(tmp_path, pieces):
    with contextlib.suppress(InputError):
        assert isinstance(load(tmp_path, "".join(pieces)).sensitive, list)


@pytest.mark.parametrize(
    ("kind", "track"), [(TabularParams, "tabular"), (RecommendParams, "recommend"), (TextParams, "text")]
)
def test_params_yaml_shows_the_librarys_defaults(kind, track):
    shown = kind.model_validate(getattr(config.load(Params, ROOT / "params.yaml"), track))
    if track == "tabular":
        # A file that names no objective must behave as it always has.
        assert shown.reweigh == SearchSettings(objective="requirements")
        shown = shown.model_copy(update={"reweigh": SearchSettings()})
    if track == "recommend":
        # The demonstration asks for simulated raters. Nothing else gets them.
        shown = shown.model_copy(update={"feedback": shown.feedback.model_copy(update={"source": "sheets"})})
    different = {name for name, value in kind(dataset=shown.dataset) if getattr(shown, name) != value}
    assert different <= ({"audit", "model"} if track != "text" else {"audit"})
