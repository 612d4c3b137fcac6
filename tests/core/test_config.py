import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import InputError
from evenhand.core import config
from evenhand.core.params import Params
from evenhand.fairness.spec import AuditSpec
from evenhand.recommend.settings import RecommendParams
from evenhand.tabular.settings import SearchSettings, TabularParams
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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min_sise: 3", "Did you mean 'min_size'"),
        ("min_size: 3\nmin_size: 4", "appears twice"),
        ('{"min_size": 3, "min_size": 4}', "appears twice"),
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
