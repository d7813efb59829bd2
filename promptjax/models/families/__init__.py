"""The supported architectures. Each file has a config, a module and a weight table."""

from collections.abc import Mapping

from promptjax.models.families import (
    bart,
    bert,
    deberta,
    distilbert,
    gpt2,
    llama,
    modernbert,
    mpnet,
    t5,
)
from promptjax.models.family import Family

# By the `model_type` of config.json.
FAMILIES: Mapping[str, Family] = {
    **bert.FAMILIES,
    **distilbert.FAMILIES,
    **mpnet.FAMILIES,
    **deberta.FAMILIES,
    **modernbert.FAMILIES,
    **bart.FAMILIES,
    **gpt2.FAMILIES,
    **llama.FAMILIES,
    **t5.FAMILIES,
}
