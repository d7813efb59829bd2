"""Min et al. 2021: prompt, head, transform and full tuning, beside demonstrations and no labels.

The authors pick a rate for each data set. For all three, add --config.learning_rate=0.1,0.01,0.001.
"""

import ml_collections

SHORT = ["sst2", "sst5", "mr", "trec"]
LONG = ["cr", "subj", "agnews", "amazon", "yelp_full", "dbpedia", "yahoo"]


def get_config() -> ml_collections.ConfigDict:
    config = ml_collections.ConfigDict()
    config.title = "Min et al. 2021: tuning"
    config.task = SHORT + LONG
    config.model = "openai-community/gpt2-large"
    config.template = [0, 1, 2, 3]
    config.seed = [13, 21, 42, 87, 100]
    config.k = 16
    config.max_length = 112
    config.by_task = [dict(task=LONG, max_length=240)]
    config.dropout = True
    config.variants = [
        dict(name="channel-prompt", method="channel", mode="prompt"),
        dict(name="direct-prompt", method="direct", mode="prompt"),
        dict(name="head", method="direct", mode="head"),
        dict(name="transform", method="direct", mode="transform"),
        dict(name="direct-full", method="direct", mode="full", learning_rate=1e-5),
        dict(name="channel-full", method="channel", mode="full", learning_rate=1e-5),
        dict(name="channel-concat", method="channel", demos="concat"),
        dict(name="channel-untuned", method="channel", demos="none"),
        dict(name="direct-untuned", method="direct", demos="none"),
    ]
    config.compare = [
        ("channel-prompt", "direct-prompt"),
        ("channel-prompt", "head"),
        ("channel-prompt", "transform"),
        ("channel-prompt", "channel-concat"),
        ("channel-prompt", "channel-untuned"),
        ("direct-prompt", "direct-untuned"),
        ("head", "direct-untuned"),
        ("head", "direct-prompt"),
    ]
    return config
