"""Lu et al. 2022, Table 8: a nonsense prefix lowers a text's perplexity.

The paper shows it on one sentence. This adds a sample of each data set.
"""

import ml_collections

ROBERTA = "hfl/chinese-roberta-wwm-ext"
NONSENSE = "撒娇大法, 啊的身份拉升大盘撒娇大法, 啊的身份拉盘。"


def get_config() -> ml_collections.ConfigDict:
    config = ml_collections.ConfigDict()
    config.title = "Lu et al. 2022: a nonsense prefix"
    config.data = [dict(name="example", task="weibo", test=["阿姨: 不要太累了[哈哈]"])]
    config.task = ["example", "douban", "weibo", "waimai", "ecommerce"]
    config.max_rows = 200
    config.model = ROBERTA
    config.method = "perplexity"
    config.special_tokens = False
    config.variants = [dict(name="Plain"), dict(name="Prefixed", prefix=NONSENSE)]
    config.published = [
        dict(
            source="Table 8",
            model=ROBERTA,
            metric="perplexity",
            tasks=["example"],
            figures={"Plain": [17.21], "Prefixed": [5.85]},
        ),
    ]
    return config
