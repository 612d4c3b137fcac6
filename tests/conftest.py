import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    # The slowest files start first, so that neither worker is left with one at the end.
    items.sort(key=lambda item: item.path.name not in ("test_dvc.py", "test_new_project.py"))


@pytest.fixture(scope="module", autouse=True)
def _no_users_module_is_left():
    """Several files of tests each write a mine.py of their own."""
    yield
    sys.modules.pop("mine", None)


@pytest.fixture(scope="session")
def real_data():
    """The folder with adult/, compas/, coupons/ and shopping/, as their publishers give them."""
    folder = os.environ.get("EVENHAND_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set EVENHAND_DATA to the folder that holds the public data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
