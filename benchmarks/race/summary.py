"""The races' short tables, with a line for each kind of work, as the docs have them."""

from collections.abc import Mapping, Sequence

from printing import header, show, significant

from race.contestants import OURS, OURS_NARROW, REFERENCE, REFERENCE_NARROW
from race.heat import Heat
from race.job import CAUSAL

TITLES = {
    "minilm": "`embedding`, MiniLM, short texts",
    "minilm_mixed": "`embedding`, MiniLM, mixed lengths",
    "mpnet": "`embedding`, MPNet, short texts",
    "mpnet_mixed": "`embedding`, MPNet, mixed lengths",
    "nli": "`nli`, DeBERTa, 4 classes",
    "modernbert_cloze": "`cloze`, ModernBERT, 4 templates",
    "modernbert_pseudo": "pseudo-perplexity, ModernBERT",
    "roberta_cloze": "`cloze`, RoBERTa, 4 templates",
    "roberta_pseudo": "pseudo-perplexity, RoBERTa",
    "chinese_pseudo": "pseudo-perplexity, Chinese BERT",
    "smollm_perplexity": "perplexity, SmolLM2-360M",
    "smollm_chat": "`chat`, SmolLM2-360M, 20 described classes",
    "smollm_channel": "`channel`, SmolLM2-360M, 16 demonstrations",
    "flan_4": "`chat`, flan-t5-base, 4 classes",
    "flan_20": "`chat`, flan-t5-base, 20 classes",
    "gpt2_channel": "`channel`, GPT-2, 16 demonstrations",
    "gpt2_alone": "`channel`, GPT-2",
    "gpt2_direct": "`direct`, GPT-2, 16 demonstrations",
    "gpt2_ensemble": "`channel`, GPT-2, an ensemble of 16",
}
_ONNX, _LLAMA = "ONNX Runtime", "llama.cpp"


def in_bfloat16(heats: Mapping[str, Heat]) -> None:
    columns = ["texts a second", "efficiency", "largest error", "our float32"]
    header("work", *columns, "PyTorch in bfloat16", "ONNX Runtime in int8", "its largest error")
    for name, heat in heats.items():
        ours, int8 = heat.entries[OURS_NARROW], f"{_ONNX} int8"
        own = f"{heat.texts_a_second(ours):,.1f}", f"{heat.share(ours):.0%}"
        ratios = _ratios(heat, [OURS, REFERENCE_NARROW, int8], OURS_NARROW)
        show(TITLES[name], *own, _error(heat, OURS_NARROW), *ratios, _error(heat, int8))


def in_float32(heats: Mapping[str, Heat]) -> None:
    tables = {
        "encoders": [REFERENCE, "sentence-transformers", _ONNX],
        "decoders": [REFERENCE, "lm-eval", _LLAMA],
    }
    for corner, peers in tables.items():
        header(corner, "efficiency", *peers, "in int8", "int8's largest error")
        for name, heat in heats.items():
            if (heat.row.job.method in CAUSAL) == (corner == "decoders"):
                int8, share = f"{peers[-1]} int8", heat.share(heat.entries[OURS])
                ratios = _ratios(heat, [*peers, int8], OURS)
                show(TITLES[name], f"{share:.0%}", *ratios, _error(heat, int8))


def _ratios(heat: Heat, names: Sequence[str], ours: str) -> list[str]:
    entries = map(heat.entries.get, names)
    return [f"{heat.times(entry, ours):.2f}" if entry else "" for entry in entries]


def _error(heat: Heat, name: str) -> str:
    entry = heat.entries.get(name)
    return significant(heat.error(entry), 1) if entry else ""
