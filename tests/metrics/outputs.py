"""Made-up systems for the tests of comparisons and ratings."""

import json
import random

MARKUP = '=HYPERLINK("x")</script><script>document.title=1</script><b>'
WORDS = "a b c d e f"


def write_outputs(path, most, dialogues=40, labels=("<b>", "job")):
    """Dialogues of 3 like turns, whose replies copy up to `most` words of the reference and end in the file's name."""
    chance, rows = random.Random(most), []
    for dialogue in range(dialogues):
        kept, label, guess = chance.randint(1, most), labels[dialogue % len(labels)], chance.choice(labels)
        rows += [
            {"sample_id": dialogue, "turn": turn, "situation": f"situation {dialogue}"}
            | {"history": [MARKUP, f"place {dialogue}-{turn}."], "reference": WORDS}
            | {"reply": f"{WORDS[: 2 * kept]} {path.name}", "loss": 7 - kept, "token_num": 6}
            | {"problem_type": guess, "true_problem_type": label}
            | {"predicted_strategy": "question", "true_strategy": "question" if turn == 2 else "information"}
            for turn in (2, 6, 12)
        ]
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(map(json.dumps, rows)))
    return str(path)


def good_and_poor(folder, dialogues=40):
    return [write_outputs(folder / name, most, dialogues) for name, most in (("good", 6), ("poor", 2))]


def printed(command, capsys, *argv):
    command.main(list(map(str, argv)))
    return capsys.readouterr().out


def printed_json(command, capsys, *argv):
    return json.loads(printed(command, capsys, *argv))
