"""Ways in which an unfair model could slip through."""

import numpy as np
import pandas as pd
import pytest

from evenhand import audit
from tests.helpers import audit_frame, parity_of


def test_a_pair_of_attributes_is_judged_among_three():
    rng = np.random.default_rng(0)
    rows = 200_000
    frame = pd.DataFrame({"sex": rng.choice(["F", "M"], rows), "region": rng.choice(list("nesw"), rows)})
    frame["age"] = np.where(rng.random(rows) < 0.06, "young", "old")
    frame["y_pred"] = rng.random(rows) < np.where((frame.sex == "M") & (frame.age == "young"), 0.5, 0.7)
    report = audit_frame(frame, ["sex", "age", "region"], min_share=0.02, require="impact_ratio>=0.8")
    checks = report["requirements"][0]["checks"]
    assert [check["by"] for check in checks] == [entry["by"] for entry in report["parity"]]
    assert [check["by"] for check in checks if check["verdict"] == "fail"] == [["sex", "age"]]
    assert report["verdict"] == "fail"


@pytest.mark.parametrize("sign", [1, -1])
def test_scores_at_the_median_are_not_on_its_favourable_side(sign):
    score = np.repeat([1, 2, 3, 1, 2, 3], [400, 300, 300, 100, 600, 300])
    sex, favourable = np.repeat(["F", "M"], 1000), int(sign < 0)
    report = audit(y_score=sign * score, sensitive_features=sex, favourable=favourable, require="scoring_ratio>=0.8")
    assert parity_of(report, "sensitive_feature_0")["scoring_ratio"]["value"] == pytest.approx(0.25)
    assert report["verdict"] == "fail"
