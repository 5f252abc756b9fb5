import json

import pytest

from glhg_jax.base.errors import UserError
from glhg_jax.base.hub import Repository
from glhg_jax.pretrained.tokenizer_files import pretrained_tokenizer

VOCAB = ["<s>", "<pad>", "</s>", "<unk>", "a", "b", "\u0120", "ab"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(VOCAB)}))
    (tmp_path / "merges.txt").write_bytes(b"#version: 0.2\r\na b\r\n")
    return tmp_path


def test_added_tokens_absorb_the_spaces_around_them(folder):
    (folder / "added_tokens.json").write_text(json.dumps({"[GEN]": 9, "xIntent": 8}))
    assert pretrained_tokenizer(Repository(str(folder)), "bart", 10).encode(["ab xIntent [GEN]"]) == [[7, 8, 9]]


def test_damaged_merges_are_named(folder):
    (folder / "merges.txt").write_text("a b c\n")
    with pytest.raises(UserError, match="tokenizer files are damaged"):
        pretrained_tokenizer(Repository(str(folder)), "bart", 8)
