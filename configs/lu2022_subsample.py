"""Lu et al. 2022: their subsampling, to texts of 14 or 15 characters in equally large classes.

The authors' files are such a subsample already. Give --data_dir the whole corpora to see what it
changes.
"""

import ml_collections


def get_config() -> ml_collections.ConfigDict:
    config = ml_collections.ConfigDict()
    config.title = "Lu et al. 2022: subsampling by length and class"
    config.task = ["douban", "weibo", "waimai", "ecommerce"]
    config.model = "hfl/chinese-roberta-wwm-ext"
    config.method = "cloze"
    config.template = "{label}开心。{text}"
    config.perplexity = True
    config.special_tokens = False
    config.variants = [
        dict(name="Whole"),
        dict(name="Subsample", min_characters=14, max_characters=15, balance=True),
    ]
    return config
