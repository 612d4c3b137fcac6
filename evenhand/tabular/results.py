"""What the tabular track reports, as types. At run time each is a plain dict."""

from evenhand.core.results import Details
from evenhand.fairness.results import Audit
from evenhand.messages import models as notices
from evenhand.mitigate.results import SearchRecord

NO_MITIGATION = notices.no_mitigation()


class TabularDetails(Details):
    audit: Audit
    search: SearchRecord


class RegressionDetails(Details):
    """For a numeric label. `mitigation` says that there is none."""

    audit: Audit
    mitigation: str
