"""Lu et al. 2022, Figure 5: longer texts have a lower perplexity.

That is why the authors keep only texts of 14 or 15 characters, and they publish no others. So the
shorter ones here are cut from those. For texts of all lengths, give --data_dir the whole corpora
and --config.max_length=None.
"""

import ml_collections


def get_config() -> ml_collections.ConfigDict:
    config = ml_collections.ConfigDict()
    config.title = "Lu et al. 2022: perplexity against length"
    config.task = ["douban", "weibo", "waimai", "ecommerce"]
    config.model = "hfl/chinese-roberta-wwm-ext"
    config.method = "perplexity"
    config.special_tokens = False
    config.max_length = [15, 12, 9, 6, 3]
    return config
