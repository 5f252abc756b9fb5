"""What raters' blind A/B ratings add up to."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from scipy.stats import binomtest

from glhg_jax.base.errors import require
from glhg_jax.base.files import PathLike, locate
from glhg_jax.metrics.rating_reader import read_votes
from glhg_jax.metrics.rating_sheet import read_key
from glhg_jax.metrics.report import aligned, wrapped

_OUTCOMES = {"win": 1, "lose": -1, "tie": 0}
_LEVEL = 0.05


def _summary(by_item: Sequence[Sequence[int]], raters: int) -> dict[str, Any]:
    counts = Counter(vote for votes in by_item for vote in votes)
    won, lost = (sum(sign * sum(votes) > 0 for votes in by_item) for sign in (1, -1))
    return {name: 100 * counts[vote] / (counts.total() or 1) for name, vote in _OUTCOMES.items()} | {
        "p_value": float(binomtest(won, won + lost).pvalue) if won + lost else 1.0,
        "ratings": counts.total(),
        "unrated": raters * len(by_item) - counts.total(),
        "counts": {name: counts[vote] for name, vote in _OUTCOMES.items()},
        "items_won": won,
        "items_lost": lost,
    }


def read_ratings(sheets: Sequence[PathLike], key_path: PathLike) -> dict[str, Any]:
    """Win, lose and tie as percentages of the ratings, for the first system, and a two-sided sign test.

    The test counts each item once, for the side that more of its raters chose: ratings of one item are not independent.
    """
    key = read_key(key_path)
    require(len({locate(sheet) for sheet in sheets}) == len(sheets), "a sheet is named twice")
    raters, results = [read_votes(sheet, key) for sheet in sheets], {}
    for criterion in key["criteria"]:
        by_item = [[votes[criterion, item] for votes in raters if (criterion, item) in votes] for item in key["items"]]
        results[criterion] = _summary(by_item, len(raters))
    return {"system": key["systems"][0], "against": key["systems"][1], "raters": len(raters), "criteria": results}


def _row(criterion: str, found: dict[str, Any]) -> list[str]:
    if not found["ratings"]:
        return [criterion, "", "", "", str(found["unrated"]), "", "", "not rated"]
    won, lost, p_value = found["items_won"], found["items_lost"], found["p_value"]
    return [
        criterion,
        *(f"{found['counts'][name]} ({found[name]:.1f}%)" for name in _OUTCOMES),
        str(found["unrated"]),
        f"{won}:{lost}",
        "<0.001" if p_value < 0.001 else f"{p_value:.3f}",
        "no clear difference" if p_value >= _LEVEL else "better" if won > lost else "worse",
    ]


def as_text(ratings: dict[str, Any]) -> str:
    header = ["", *_OUTCOMES, "unrated", "items won:lost", "p", "verdict"]
    title = (
        f"{ratings['system']} against {ratings['against']}, {ratings['raters']} rater{'s' * (ratings['raters'] > 1)}"
    )
    caption = (
        "Win, lose and tie count ratings, and the verdict is on the first system. An item goes to the side that more "
        f"of its raters chose. p is a two-sided sign test over items, and a verdict needs p < {_LEVEL}."
    )
    table = aligned([header, *(_row(*entry) for entry in ratings["criteria"].items())])
    return "\n\n".join([title, table, wrapped(caption)])
