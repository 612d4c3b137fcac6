"""`evenhand simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand.cli import options


def simulate(
    config: Annotated[Path, Option(metavar="FILE", help="The environment, agents, steps and runs.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for summary.json, the curves and the page.")],
    force: options.Force = False,
    dask: options.Dask = None,
    workers: options.Workers = None,
) -> None:
    """Compare agents over many seeded runs of an environment."""
    from evenhand.core import ownership
    from evenhand.core.parallel import computing
    from evenhand.core.plugins import importing_from
    from evenhand.messages.notice import worded_for
    from evenhand.report import terminal
    from evenhand.report.publish import publish_folder
    from evenhand.report.tracks.simulate.section import show_simulation
    from evenhand.simulate import scenarios

    with ownership.together(force=force), ownership.claim_folder(out, scenarios.SIMULATION_FOLDER, [config]) as folder:
        with worded_for("file"), importing_from(config.parent), computing(dask, workers):
            # Not among the folder's own files, which the next run clears away.
            results = scenarios.simulate(config, folder, out / scenarios.PLANNERS)
        publish_folder(results, folder)
    screen = terminal.console()
    (result,) = results.details["scenarios"].values()
    show_simulation(screen, result)
    for label, agent in result["agents"].items():
        if "stored_as" in agent:
            terminal.say(screen, [f"Stored {label} as {out / scenarios.PLANNERS / agent['stored_as']}."])
    terminal.say(screen, [f"Wrote summary.json, curves.csv and report.html to {out}."])
