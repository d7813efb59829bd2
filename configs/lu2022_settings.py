"""Lu et al. 2022, Tables 3 and 6: four prompts, their perplexity and their accuracy."""

import ml_collections

TASKS = ["douban", "weibo", "waimai", "ecommerce"]
ROBERTA, BERT = "hfl/chinese-roberta-wwm-ext", "hfl/chinese-bert-wwm-ext"
SETTINGS = {
    1: dict(labels="negative=不,positive=很", template="{label}开心。{text}"),
    2: dict(labels="negative=不,positive=很", template="{label}好。{text}"),
    3: dict(labels="negative=少,positive=极", template="{label}开心。{text}"),
    4: dict(labels="negative=绿,positive=黄", template="{label}黑。{text}"),
}


def get_config() -> ml_collections.ConfigDict:
    config = ml_collections.ConfigDict()
    config.title = "Lu et al. 2022: templates and label words"
    config.task = TASKS
    config.model = [ROBERTA, BERT]
    config.method = "cloze"
    config.perplexity = True
    config.special_tokens = False
    config.split = [0, 1, 2, 3, 4]
    config.variants = [
        *(dict(name=f"zero{n}", **prompt) for n, prompt in SETTINGS.items()),
        *(dict(name=f"few{n}", mode="full", perplexity=False, **p) for n, p in SETTINGS.items()),
    ]
    config.compare = [("zero1", f"zero{n}") for n in (2, 3, 4)] + [
        (f"few{n}", f"zero{n}") for n in SETTINGS
    ]
    config.published = [
        dict(
            source="Table 3",
            model=ROBERTA,
            tasks=TASKS,
            figures={
                "zero1": [57.12, 61.79, 67.80, 73.12],
                "zero2": [50.98, 51.16, 53.15, 55.68],
                "zero3": [56.68, 58.35, 69.72, 67.49],
                "zero4": [51.31, 50.92, 48.49, 50.49],
                "few1": ["55.73 ± 2.99", "96.72 ± 2.45", "79.15 ± 2.11", "83.46 ± 4.97"],
                "few2": ["59.10 ± 5.31", "94.56 ± 4.90", "80.41 ± 3.62", "88.14 ± 2.14"],
                "few3": ["55.15 ± 3.67", "95.17 ± 2.26", "82.02 ± 1.67", "85.56 ± 2.61"],
                "few4": ["57.32 ± 2.04", "95.25 ± 2.78", "80.68 ± 5.64", "85.96 ± 5.73"],
            },
        ),
        dict(
            source="Table 3",
            model=ROBERTA,
            metric="perplexity",
            tasks=TASKS,
            figures={
                "zero1": [24.61, 19.78, 16.44, 14.07],
                "zero2": [40.93, 30.37, 23.34, 18.45],
                "zero3": [28.80, 22.34, 19.68, 16.88],
                "zero4": [71.01, 44.45, 36.07, 28.56],
            },
        ),
        dict(
            source="Table 6",
            model=BERT,
            tasks=TASKS,
            figures={
                "zero1": [56.42, 67.12, 73.56, 80.38],
                "zero2": [51.53, 54.08, 58.35, 62.03],
                "zero3": [49.45, 50.73, 51.64, 54.32],
                "zero4": [50.10, 50.13, 50.27, 49.14],
                "few1": ["54.40 ± 4.35", "75.09 ± 23.05", "78.16 ± 2.93", "80.42 ± 6.38"],
                "few2": ["53.26 ± 3.46", "85.86 ± 20.30", "76.98 ± 1.67", "83.28 ± 2.17"],
                "few3": ["53.92 ± 3.98", "91.41 ± 4.25", "72.00 ± 12.69", "83.32 ± 3.90"],
                "few4": ["54.60 ± 3.18", "73.83 ± 21.77", "76.93 ± 2.92", "76.23 ± 15.36"],
            },
        ),
        dict(
            source="Table 6",
            model=BERT,
            metric="perplexity",
            tasks=TASKS,
            figures={
                "zero1": [91.27, 86.60, 59.99, 50.82],
                "zero2": [140.38, 111.61, 65.16, 54.48],
                "zero3": [145.10, 111.68, 73.24, 64.50],
                "zero4": [247.59, 174.22, 106.66, 93.19],
            },
        ),
    ]
    return config
