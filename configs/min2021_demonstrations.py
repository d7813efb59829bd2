"""Min et al. 2021: direct, direct++ and channel, each with three forms of demonstration."""

import ml_collections

SHORT = ["sst2", "sst5", "mr", "trec"]
LONG = ["cr", "subj", "agnews", "amazon", "yelp_full", "dbpedia", "yahoo"]
METHODS, FORMS = ["direct", "direct++", "channel"], ["none", "concat", "ensemble"]
# Mean and worst. These are not the paper's own figures, but a third party's rerun of the authors'
# code (Alrope123/Channel-LM-Prompting), which does not name its model.
RERUN = {
    "direct-none": ["63.0 (51.1)"],
    "direct++-none": ["80.3 (76.9)"],
    "channel-none": ["77.1 (74.8)"],
    "direct-concat": ["58.9 (50.6)"],
    "direct++-concat": ["66.8 (51.7)"],
    "channel-concat": ["85.1 (83.1)"],
    "direct-ensemble": ["57.5 (50.9)"],
    "direct++-ensemble": ["79.7 (68.0)"],
    "channel-ensemble": ["77.5 (59.5)"],
}


def get_config() -> ml_collections.ConfigDict:
    config = ml_collections.ConfigDict()
    config.title = "Min et al. 2021: demonstrations"
    config.task = SHORT + LONG
    config.model = "openai-community/gpt2-large"
    config.template = [0, 1, 2, 3]
    config.seed = [13, 21, 42, 87, 100]
    config.k = 16
    config.max_length = 112
    config.by_task = [dict(task=LONG, max_length=240)]
    config.variants = [
        dict(name=f"{method}-{form}", method=method, demos=form)
        for form in FORMS
        for method in METHODS
    ]
    config.compare = [
        *((f"channel-{form}", f"{method}-{form}") for form in FORMS for method in METHODS[:2]),
        *((f"{method}-ensemble", f"{method}-concat") for method in METHODS),
        *((f"channel-{form}", "channel-none") for form in FORMS[1:]),
    ]
    config.published = [dict(source="a rerun of the authors' code", tasks=["sst2"], figures=RERUN)]
    return config
