"""Every experiment of Lu et al. 2022 (arXiv 2209.15206), in one report."""

import ml_collections


def get_config() -> ml_collections.ConfigDict:
    config = ml_collections.ConfigDict()
    config.parts = [
        "lu2022_selection.py",
        "lu2022_settings.py",
        "lu2022_reversed.py",
        "lu2022_nonsense.py",
        "lu2022_length.py",
        "lu2022_subsample.py",
        "lu2022_finetuning.py",
    ]
    return config
