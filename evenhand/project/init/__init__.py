"""`evenhand init`: from a user's table and options to a working DVC project."""
