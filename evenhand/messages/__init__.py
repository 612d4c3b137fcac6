"""The wording of every notice. Other packages raise a notice by its kind, and never write or read its sentence."""
