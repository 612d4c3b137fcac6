"""With `gate: true`, fail the run unless every requirement passes."""

from evenhand.core.exits import run_and_exit
from evenhand.core.params import load_params
from evenhand.report.publish import gate


def main() -> int:
    return gate() if load_params().gate else 0


if __name__ == "__main__":
    run_and_exit(main)
