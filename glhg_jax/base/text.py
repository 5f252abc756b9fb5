"""Characters that people type in several ways."""

APOSTROPHES = "\u2018\u2019\u02bc`"
_STRAIGHT = str.maketrans(dict.fromkeys(APOSTROPHES, "'"))


def straight_apostrophes(text: str) -> str:
    return text.translate(_STRAIGHT)
