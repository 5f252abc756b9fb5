import json

import pytest

from glhg_jax.base.errors import UserError
from glhg_jax.config import DataConfig
from glhg_jax.data.layouts import Naming
from glhg_jax.data.readers import read_dialogues

LOW, WHY = 'I feel "low, so low', "Why?"
QUOTED = '"I feel ""low, so low"'
EXTES = {"scene": "Moving", "description": "I moved."}
SHARE_GPT = [{"from": "system", "value": "I moved."}, {"from": "human", "value": LOW}, {"from": "gpt", "value": WHY}]
# Each file, with its situation, problem type and strategy.
PUBLISHED = {
    "share_gpt.json": (json.dumps([{"id": "1", "conversations": SHARE_GPT}]), "I moved.", "", ""),
    "extes.json": (
        json.dumps([EXTES | {"content": [{"User": LOW}, {"AI Strategy": "Clarification", "AI": WHY}]}]),
        *("I moved.", "moving", "clarification"),
    ),
    "extes_joined.json": (
        json.dumps([EXTES | {"content": [{"User": LOW, "AI Strategy": "Clarification"}, {"AI": WHY}]}]),
        *("I moved.", "moving", "clarification"),
    ),
    "mesc.csv": (
        "Utterance,Speaker,Strategy,Dialogue_ID,Utterance_ID\n"
        f"{QUOTED},Client,undefined,0,0\nWhy?,Therapist,Open question,0,1\n",
        *("", "", "open question"),
    ),
    "anno_mi.csv": (
        "transcript_id,topic,utterance_id,interlocutor,utterance_text,annotator_id,main_therapist_behaviour\n"
        f"0,smoking,0,client,{QUOTED},3,n/a\n0,smoking,0,client,{QUOTED},4,n/a\n"
        "0,smoking,1,therapist,Why?,3,question\n0,smoking,1,therapist,Why?,4,other\n",
        *("", "smoking", "question"),
    ),
    "empathetic.csv": (
        "conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags\n"
        'hit:1,1,sad,"Rex_comma_ died,10,I feel "low_comma_ so low,5|5,\n'
        'hit:1,2,sad,"Rex_comma_ died,11,Why?,5|5,,one candidate|another\n',
        *('"Rex, died', "sad", ""),
    ),
    "empathetic_saved_again.csv": (
        "conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags\n"
        f"hit:1,1,sad,Rex_comma_ died,10,{QUOTED},5|5,\nhit:1,2,sad,Rex_comma_ died,11,Why?,5|5,\n",
        *("Rex, died", "sad", ""),
    ),
    "misc.tsv": (f"1.0 0 0 {LOW}  EOS 1.0 1 1 [Question] {WHY}\n", "", "", "question"),
}


def read(path, text, **names):
    path.write_text(text)
    return read_dialogues(path, Naming.of(DataConfig(**names)))


def said(dialogue):
    return [(turn.text, turn.seeker) for turn in dialogue.turns]


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_corpus_as_published(tmp_path, name):
    text, situation, problem, strategy = PUBLISHED[name]
    (dialogue,) = read(tmp_path / name, text)
    assert said(dialogue) == [(LOW, True), (WHY, False)]
    assert (dialogue.situation, dialogue.problem_type) == (situation, problem)
    assert [turn.strategy for turn in dialogue.turns] == ["", strategy]


def test_each_line_of_misc_is_a_dialogue(tmp_path):
    first, second = read(tmp_path / "a.tsv", "1.0 0 0 my EOS camera EOS 1.0 1 1 [Others] b\r\n\r\n3 0 2 [sighs] c")
    assert (said(first), said(second)) == ([("my EOS camera", True), ("b", False)], [("[sighs] c", True)])
    with pytest.raises(UserError, match="line 2: each turn must start"):
        read(tmp_path / "a.tsv", "1.0 0 0 a\nsecret")


def test_a_users_own_names(tmp_path):
    roles = {"seekers": "Caller, 0", "supporters": "speaker,1"}
    table = "Conv,Who,Said,text,Step\n1,Speaker,b,x,2\n1,caller,a,y,1\n"
    (rows,) = read(tmp_path / "a.csv", table, columns="text=Said,dialogue_id=Conv,speaker=Who,turn=Step", **roles)
    record = json.dumps({"Log": [{"by": 0, "said": "a"}, {"by": 1, "said": "b"}]})
    (turns,) = read(tmp_path / "a.json", record, columns="dialog=Log,speaker=by,text=said", **roles)
    assert said(rows) == said(turns) == [("a", True), ("b", False)]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ({"columns": "strategy=Stratgy"}, 'has no "stratgy", which data.columns names'),
        ({"columns": "text=Said"}, "no header row with the columns dialogue_id, speaker, said"),
        ({"columns": "Said=text"}, '"said" is not a field'),
        ({"columns": "text"}, "must be pairs"),
        ({"seekers": "a", "supporters": "A"}, "the same speaker"),
    ],
)
def test_mistaken_names(tmp_path, names, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path / "a.csv", "dialogue_id,speaker,text\n1,seeker,a\n", **names)


def test_a_runs_names_do_not_bind_new_input(tmp_path):
    (tmp_path / "a.csv").write_text("dialogue_id,speaker,text\n1,seeker,a\n")
    naming = Naming.of(DataConfig(columns="text=Said,strategy=Act"), strict=False)
    assert said(read_dialogues(tmp_path / "a.csv", naming)[0]) == [("a", True)]


def test_files_in_a_folder_need_no_dialogue_id(tmp_path):
    (tmp_path / "2.csv").write_text("speaker,text\nclient,a\ncounselor,b\n")
    (tmp_path / "10.json").write_text(json.dumps([{"role": "client", "content": "c"}]))
    (tmp_path / "11.csv").write_text("conv_id,speaker,text\n1,client,d\n2,client,e\n")
    assert [[turn.text for turn in d.turns] for d in read_dialogues(tmp_path)] == [["a", "b"], ["c"], ["d"], ["e"]]
