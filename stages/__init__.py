"""One script for each stage of dvc.yaml: read the parameters, call the library."""
