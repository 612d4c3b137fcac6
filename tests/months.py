"""Loan applications that arrive month by month."""

import numpy as np

from evenhand.tabular.synthetic import make_loans


def month(number, rows, pay_cut=0.0):
    """That month of 2024. With a `pay_cut`, women earn so much less, and an unchanged model approves fewer of them."""
    frame = make_loans(rows, seed=number).drop(columns="ethnicity")
    frame["applicant_id"] += 100_000 * number
    frame["income"] = (frame.income * np.where(frame.sex == "Female", 1 - pay_cut, 1)).astype(int)
    return frame.assign(day=[f"2024-{number:02}-{1 + 28 * row // rows:02}" for row in range(rows)])
