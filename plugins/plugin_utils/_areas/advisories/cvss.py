"""The base score of a CVSS 3 vector. OSV gives only the vector."""

from __future__ import annotations

import math

IMPACT = {"H": 0.56, "L": 0.22, "N": 0.0}
VECTOR = {"N": 0.85, "A": 0.62, "L": 0.55, "P": 0.2}
COMPLEXITY = {"L": 0.77, "H": 0.44}
INTERACTION = {"N": 0.85, "R": 0.62}
# By whether the scope changes.
PRIVILEGES = {False: {"N": 0.85, "L": 0.62, "H": 0.27}, True: {"N": 0.85, "L": 0.68, "H": 0.5}}


def score(vector: str) -> float:
    """0 for a vector that cannot be read. It only orders a list."""
    given = dict(part.partition(":")[::2] for part in vector.split("/"))
    try:
        is_wider = given["S"] == "C"
        harm = 1 - math.prod(1 - IMPACT[given[each]] for each in "CIA")
        ease = (
            VECTOR[given["AV"]] * COMPLEXITY[given["AC"]] * PRIVILEGES[is_wider][given["PR"]] * INTERACTION[given["UI"]]
        )
    except KeyError:
        return 0.0
    impact = 7.52 * (harm - 0.029) - 3.25 * (harm - 0.02) ** 15 if is_wider else 6.42 * harm
    total = min((impact + 8.22 * ease) * (1.08 if is_wider else 1), 10)
    return math.ceil(round(total * 100_000) / 10_000) / 10 if impact > 0 else 0.0
