"""CTranslate2 on a BART of BlenderBot-small's shape, which it cannot convert. It has no graph and no pooled nodes.

python ctranslate2_peer.py ROW TYPE ROUNDS FOLDER

Prints the row's milliseconds. It samples among the top 50, since its nucleus sampling is far slower over all tokens.
"""

import os
import sys
from pathlib import Path

import ctranslate2
import numpy as np
from harness import median_ms
from shapes import END_BIAS, LONGEST, SHAPE, VOCABULARY, Row

_INPUT_TOKENS = 140  # ESConv's mean, over the three sources.
_TOKENS = ["<pad>", "<s>", "</s>", "<unk>", *(f"w{index}" for index in range(4, VOCABULARY))]


def convert(folder: Path) -> None:
    import tokenizers
    import transformers

    settings = {name: value for name, value in SHAPE.items() if name != "model_type"}
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(**settings, normalize_before=False))
    model.final_logits_bias[0, SHAPE["eos_token_id"]] = END_BIAS
    model.save_pretrained(source := folder.with_suffix(".source"))
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(_TOKENS)}, "<unk>"))
    marks = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **marks).save_pretrained(source)
    ctranslate2.converters.TransformersConverter(str(source)).convert(str(folder))


def main(name: str, compute_type: str, rounds: str, folder: str) -> None:
    row, random = Row.named(name), np.random.default_rng(0)
    if not Path(folder).exists():
        convert(Path(folder))
    device = "cuda" if ctranslate2.get_cuda_device_count() else "cpu"
    translator = ctranslate2.Translator(folder, device, compute_type=compute_type, intra_threads=os.cpu_count() or 1)
    sampling = {"beam_size": 1, "sampling_topk": 50, "sampling_topp": 0.9, "sampling_temperature": 0.7}
    search = {"beam_size": row.candidates} if row.job == "beam" else sampling
    if row.shortest < LONGEST:  # Among 50 tokens the end would come at once.
        search |= {"sampling_topk": 0, "sampling_topp": 1}

    def reply(_: int) -> None:
        inputs = random.integers(4, VOCABULARY, (row.dialogues, _INPUT_TOKENS))
        translator.translate_batch(
            [[_TOKENS[token] for token in tokens] for tokens in inputs],
            num_hypotheses=row.candidates,
            min_decoding_length=row.shortest,
            max_decoding_length=LONGEST,
            no_repeat_ngram_size=3,
            return_scores=True,
            **search,
        )

    print(median_ms(reply, int(rounds)))


if __name__ == "__main__":
    main(*sys.argv[1:])
