"""A small sweep of masked, causal and tuned cells, on texts that are in this file.

The texts were written for it, and are model-labelled.
"""

import ml_collections

TRAIN = [
    ("The cast is wonderful and the story never drags.", "positive"),
    ("Two hours that I will not get back.", "negative"),
    ("A warm, funny film with a perfect ending.", "positive"),
    ("The jokes fall flat and the plot makes no sense.", "negative"),
]
TEST = [
    ("I loved every minute of it.", "positive"),
    ("Beautifully shot and deeply moving.", "positive"),
    ("The best thriller in years.", "positive"),
    ("Clever, quick and full of heart.", "positive"),
    ("I would gladly see it again.", "positive"),
    ("Even the small parts are a delight.", "positive"),
    ("It earns its tears honestly.", "positive"),
    ("Far better than the trailer suggests.", "positive"),
    ("A dull and lifeless sequel.", "negative"),
    ("I left before the end.", "negative"),
    ("The dialogue is painful to hear.", "negative"),
    ("Loud, long and empty.", "negative"),
    ("Not one character is believable.", "negative"),
    ("A fine cast is wasted on a lazy script.", "negative"),
    ("It is neither scary nor funny.", "negative"),
    ("The book deserved much better.", "negative"),
]
CAUSAL = dict(model="distilbert/distilgpt2", template=[0, 1])


def get_config() -> ml_collections.ConfigDict:
    config = ml_collections.ConfigDict()
    config.title = "Smoke test"
    config.data = [dict(name="films", task="sst2", train=TRAIN, test=TEST)]
    config.model = "FacebookAI/roberta-base"
    config.method = "cloze"
    config.k = 4
    config.seed = [0, 1]
    config.variants = [
        dict(name="cloze"),
        dict(name="cloze-calibrated", calibration="batch"),
        dict(name="cloze-by-perplexity", select="ppl"),
        dict(name="cloze-at-random", select="random"),
        dict(name="direct", method="direct", **CAUSAL),
        dict(name="direct++", method="direct++", **CAUSAL),
        dict(name="channel", method="channel", **CAUSAL),
        dict(name="head", method="direct", mode="head", steps=20, **CAUSAL),
    ]
    return config
