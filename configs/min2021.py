"""The experiments of Min et al. 2021 (arXiv 2108.04106), in one report."""

import ml_collections


def get_config() -> ml_collections.ConfigDict:
    config = ml_collections.ConfigDict()
    config.parts = [
        "min2021_demonstrations.py",
        "min2021_tuning.py",
        "min2021_k.py",
        "min2021_imbalance.py",
        "min2021_unseen.py",
        "min2021_transfer.py",
    ]
    return config
