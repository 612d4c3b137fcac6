"""The problem of a yes-or-no label: its loss, its objectives, and how its scores decide."""
