"""Lu et al. 2022, Tables 1 and 5: conventional fine-tuning on 16 texts a class is unstable."""

import ml_collections

TASKS = ["douban", "weibo", "waimai", "ecommerce"]
ROBERTA, BERT = "hfl/chinese-roberta-wwm-ext", "hfl/chinese-bert-wwm-ext"


def get_config() -> ml_collections.ConfigDict:
    config = ml_collections.ConfigDict()
    config.title = "Lu et al. 2022: conventional fine-tuning"
    config.task = TASKS
    config.model = [ROBERTA, BERT]
    config.method = "cloze"
    config.mode = "conventional"
    config.split = [0, 1, 2, 3, 4]
    config.variants = [dict(name="Five splits"), dict(name="All", split=None, k="all")]
    config.compare = [("All", "Five splits")]
    config.published = [
        dict(
            source="Table 1",
            model=ROBERTA,
            tasks=TASKS,
            figures={
                "Five splits": [
                    "56.60 ± 6.65 (49.89)",
                    "77.40 ± 25.23 (49.94)",
                    "72.79 ± 13.31 (50.27)",
                    "86.22 ± 0.80 (85.03)",
                ],
                "All": [53.94, 96.76, 81.09, 86.38],
            },
        ),
        dict(
            source="Table 5",
            model=BERT,
            tasks=TASKS,
            figures={
                "Five splits": [
                    "49.95 ± 0.09 (49.89)",
                    "75.74 ± 23.70 (49.94)",
                    "58.57 ± 10.72 (49.72)",
                    "55.15 ± 11.38 (49.90)",
                ],
                "All": [49.89, 49.94, 80.00, 50.09],
            },
        ),
    ]
    return config
