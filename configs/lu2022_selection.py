"""Lu et al. 2022, Tables 4 and 7 and Figures 3 and 4: a template for each text, by perplexity."""

import ml_collections

TASKS = ["douban", "weibo", "waimai", "ecommerce"]
ROBERTA, BERT = "hfl/chinese-roberta-wwm-ext", "hfl/chinese-bert-wwm-ext"
GPT = "uer/gpt2-chinese-cluecorpussmall"


def get_config() -> ml_collections.ConfigDict:
    config = ml_collections.ConfigDict()
    config.title = "Lu et al. 2022: choosing templates by perplexity"
    config.task = TASKS
    config.model = [ROBERTA, BERT]
    config.generator = "uer/t5-base-chinese-cluecorpussmall"
    config.method = "cloze"
    config.special_tokens = False
    config.seed = [0, 1, 2, 3, 4]
    config.variants = [
        dict(name="Manual-PPL", select="ppl"),
        dict(name="Manual-Random", select="random"),
        dict(name="Auto-PPL", select="ppl", template="generated"),
        dict(name="Auto-Random", select="random", template="generated"),
        # The paper does not give the baselines' prompts. This is the first manual one.
        dict(name="NSP-BERT", method="nsp", template=0),
        dict(name="Zero-shotG", method="direct", model=GPT, reduction="sum", end_token=False),
    ]
    config.compare = [
        ("Manual-PPL", "Manual-Random"),
        ("Auto-PPL", "Auto-Random"),
        ("Manual-PPL", "Auto-PPL"),
        ("Manual-PPL", "NSP-BERT"),
        ("Manual-PPL", "Zero-shotG"),
    ]
    config.published = [
        dict(
            source="Table 4",
            model=ROBERTA,
            tasks=TASKS,
            figures={
                "Manual-PPL": [60.74, 66.50, 75.49, 85.12],
                "Manual-Random": [55.14, 59.79, 66.54, 72.13],
                "Auto-PPL": [59.21, 67.04, 72.19, 73.94],
                "Auto-Random": [53.83, 52.50, 56.02, 58.83],
            },
        ),
        dict(
            source="Table 4",
            tasks=TASKS,
            figures={
                "NSP-BERT": [59.86, 72.69, 76.71, 82.63],
                "Zero-shotG": [49.86, 49.94, 49.73, 49.91],
            },
        ),
        dict(
            source="Table 7",
            model=BERT,
            tasks=TASKS,
            figures={
                "Manual-PPL": [59.86, 64.71, 79.04, 81.78],
                "Manual-Random": [57.89, 60.37, 69.31, 71.61],
                "Auto-PPL": [53.07, 57.60, 53.15, 68.16],
                "Auto-Random": [54.27, 52.39, 56.57, 58.52],
            },
        ),
    ]
    return config
