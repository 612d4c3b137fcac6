"""American spellings of options, keys and metrics."""


def in_british_spelling(name: str) -> str:
    return name.replace("favor", "favour").replace("equalized", "equalised")
