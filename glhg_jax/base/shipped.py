"""Where the models and tables that come with the package are."""

from pathlib import Path

FOLDER = Path(__file__).parents[1] / "shipped"
SUPPORTER, INTENTION_MODEL, RERANKER = FOLDER / "supporter", FOLDER / "intention_model", FOLDER / "reranker"
DIALOGUES = FOLDER / "dialogues"
# What stands for the ready-made supporter where a run directory is asked for.
READY_MADE = "ready-made"
