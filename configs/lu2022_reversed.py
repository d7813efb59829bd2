"""Lu et al. 2022, Table 9: perplexity with the true label word, and with the reversed one."""

import ml_collections

TASKS = ["douban", "weibo", "waimai", "ecommerce"]
ROBERTA = "hfl/chinese-roberta-wwm-ext"
# The paper's difference for Waimai under "black" is not that of its two figures.
PUBLISHED = {
    "true": {"pleased": [24.10, 19.17, 16.06, 13.55], "black": [67.91, 44.39, 22.60, 28.51]},
    "reversed": {"pleased": [25.12, 20.39, 16.82, 14.58], "black": [74.11, 44.51, 24.07, 28.61]},
    "gap": {"pleased": [-1.02, -1.22, -0.76, -1.03], "black": [-6.20, -0.12, -0.20, -0.10]},
}


def get_config() -> ml_collections.ConfigDict:
    config = ml_collections.ConfigDict()
    config.title = "Lu et al. 2022: reversed label words"
    config.task = TASKS
    config.model = ROBERTA
    config.method = "cloze"
    config.perplexity = True
    config.special_tokens = False
    config.variants = [
        dict(name="pleased", labels="negative=不,positive=很", template="{label}开心。{text}"),
        dict(name="black", labels="negative=红,positive=黄", template="{label}黑。{text}"),
    ]
    config.metrics = ["gap", "true", "reversed"]
    config.published = [
        dict(source="Table 9", model=ROBERTA, metric=metric, tasks=TASKS, figures=figures)
        for metric, figures in PUBLISHED.items()
    ]
    return config
