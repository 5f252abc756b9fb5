"""Characters that people type in several ways."""

APOSTROPHES = "\u2018\u2019\u02bc`"
_STRAIGHT = str.maketrans(dict.fromkeys(APOSTROPHES, "'"))


def straight_apostrophes(text: str) -> str:
    return text.translate(_STRAIGHT)


def folded(text: str) -> str:
    """In lower case, with single spaces and straight apostrophes."""
    return " ".join(straight_apostrophes(text).lower().split())
