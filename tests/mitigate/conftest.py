from tests.tabular.conftest import loans, own_model, scored  # noqa: F401
