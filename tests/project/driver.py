import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from evenhand.core.results import TrackResults

ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "DVC_NO_ANALYTICS": "1",
    "COLUMNS": "200",
    **{f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")},
}


class Project:
    def __init__(self, folder):
        self.folder = folder

    def run(self, *command, status=0):
        done = subprocess.run(command, cwd=self.folder, env=ENVIRONMENT, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def repro(self, *arguments):
        """The stages that ran."""
        return re.findall(r"Running stage '([\w@]+)'", self.run("dvc", "repro", *arguments))

    def set(self, changes):
        params = yaml.safe_load((self.folder / "params.yaml").read_text())
        for path, value in changes.items():
            *sections, key = path.split(".")
            place = params
            for section in sections:
                place = place[section]
            place[key] = value
        (self.folder / "params.yaml").write_text(yaml.safe_dump(params))

    def figures(self, track):
        """Each model's, on the validation rows."""
        return TrackResults.load(self.folder / f"plots/{track}/results.json").figures_on("validation")

    def read(self, name):
        return json.loads((self.folder / name).read_text())
