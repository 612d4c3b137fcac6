import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import InputError
from evenhand.data.dataset import Dataset
from evenhand.data.spec import SplitSettings, load_spec
from evenhand.data.splits import split_rows
from evenhand.tabular.dataset import LabelledSpec, prepare
from evenhand.tabular.synthetic import make_loans
from tests.helpers import ROOT


@given(st.lists(st.integers(1, 200), min_size=1, max_size=12), st.integers(0, 99))
def test_every_stratum_is_split_in_proportion(sizes, seed):
    strata = np.repeat(np.arange(len(sizes)), sizes)
    split = split_rows(strata, None, SplitSettings(), seed)
    for name, share in {"train": 0.6, "validation": 0.2, "test": 0.2}.items():
        assert np.abs(np.bincount(strata, split == name) - share * np.array(sizes)).max() < 2


def test_a_persons_rows_stay_together_and_the_seed_decides_where():
    person = np.random.default_rng(0).integers(0, 100, 1000)
    first, again, other = (split_rows(person % 2, person, SplitSettings(), seed) for seed in (0, 0, 1))
    assert pd.Series(first).groupby(person).nunique().max() == 1
    assert (first == again).all()
    assert (first != other).any()


def prepared(folder, **keys):
    make_loans(500).to_csv(folder / "loans.csv", index=False)
    spec = LabelledSpec(**{"path": "loans.csv", "label": "approved", "sensitive": ["sex"]} | keys)
    return prepare(spec, folder, SplitSettings(), 0)


def test_filters_bins_and_merges(tmp_path):
    dataset = prepared(
        tmp_path,
        sensitive=["credit_years", "district"],
        bins={"credit_years": [10]},
        merge={"district": {"low": ["docks", "east"], "high": "*"}},
        filter={"income": {"min": 40_000}, "sex": "female"},
        features=["income", "occupation"],
    )
    loans = make_loans(500).query("income >= 40000 and sex == 'Female'")
    assert list(dataset.rows["row"]) == list(loans.index)
    assert list(dataset.features) == ["income", "occupation"]
    assert list(dataset.sensitive.credit_years) == list(np.where(loans.credit_years < 10, "<10", ">=10"))
    assert list(dataset.sensitive.district == "low") == list(loans.district.isin(["docks", "east"]))
    dataset.save(tmp_path / "saved")
    pd.testing.assert_frame_equal(
        Dataset.load(tmp_path / "saved").sensitive.astype(object), dataset.sensitive.astype(object)
    )


def test_a_sensitive_column_is_never_a_feature(tmp_path):
    assert not {"sex", "approved"} & set(prepared(tmp_path).features)
    with pytest.raises(InputError, match="must never see"):
        prepared(tmp_path, features=["income", "Sex"])


def test_a_missing_file_says_where_to_get_it_and_where_to_put_it(tmp_path):
    with pytest.raises(InputError, match=rf"adult.data and adult.test.*UCI.*{tmp_path.name}"):
        prepare(load_spec(LabelledSpec, ROOT / "data/adult"), tmp_path, SplitSettings(), 0)


def test_a_data_set_of_the_first_release_is_upgraded_as_it_loads(tmp_path):
    dataset = prepared(tmp_path)
    del dataset.about["ranges"], dataset.about["reading"]
    dataset.save(tmp_path / "saved")
    rows = Dataset.load(tmp_path / "saved").training_rows()
    assert rows == {"inputs": dataset.about["inputs"], "ranges": {}, "reading": {}}
