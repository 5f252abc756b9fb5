"""What each score is called in a table, and which way is better."""

from collections.abc import Iterable
from typing import NamedTuple


class Measure(NamedTuple):
    """`sign` is 1 where higher is better, -1 where lower is, and 0 where neither is."""

    title: str
    short: str
    sign: int = 1

    @property
    def direction(self) -> str:
        return {1: "higher", -1: "lower", 0: "neither"}[self.sign]


MEASURES = {
    "ppl": Measure("Perplexity", "PPL", -1),
    **{f"bleu_{order}": Measure(f"BLEU-{order}", f"B-{order}") for order in range(1, 5)},
    "distinct_1": Measure("Distinct-1", "D-1"),
    "distinct_2": Measure("Distinct-2", "D-2"),
    "rouge_l": Measure("ROUGE-L", "R-L"),
    "meteor": Measure("METEOR", "METEOR"),
    "cider": Measure("CIDEr", "CIDEr"),
    "unigram_f1": Measure("Unigram F1", "F1"),
    "length": Measure("Length", "Length", 0),
    "commonest_reply": Measure("Commonest reply", "Commonest, %", -1),
    "parroted": Measure("Parroted replies", "Parroted, %", -1),
    "problem_accuracy": Measure("Problem-type accuracy", "Problem type, %"),
    "strategy_accuracy": Measure("Strategy accuracy", "Strategy, %"),
    "strategy_macro_f1": Measure("Strategy macro F1", "Strategy F1"),
    "reranked": Measure("Re-ranked replies", "Re-ranked, %", 0),
    "pmi": Measure("PMI", "PMI"),
    "nist": Measure("NIST", "NIST"),
    "extrema": Measure("Extrema", "Extrema"),
}


def present(rows: Iterable[Iterable[str]]) -> list[str]:
    """The scores that any of `rows` names, in the order of a table."""
    names = {name for row in rows for name in row}
    return [name for name in MEASURES if name in names]
