"""A split of a TensorFlow Datasets data set, as a file that the ordinary reader can open."""

import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from promptjax.data.cells import as_json, as_text
from promptjax.data.input_file import Row
from promptjax.errors import PromptjaxError
from promptjax.io import paths

PREFIX = "tfds:"

_TREC = {
    "DESC": "description",
    "ENTY": "entity",
    "ABBR": "abbreviation",
    "HUM": "human",
    "LOC": "location",
    "NUM": "number",
}
# Give these data sets the columns and class names of our tasks. Labels go by name, since TFDS
# numbers TREC's last two classes the other way round.
_AS_OURS: dict[str, Callable[[Row], Row]] = {
    "trec": lambda row: {"label": _TREC.get(row["label-coarse"])},
    "ag_news_subset": lambda row: {
        "text": f"{row['title']} {row['description']}",
        "label": {"Sci/Tech": "Technology"}.get(row["label"], row["label"]),
    },
}


@contextlib.contextmanager
def as_file(address: str) -> Iterator[Path]:
    """JSON Lines with a column for each feature, and with class labels by name."""
    name, _, split = address.removeprefix(PREFIX).rpartition("/")
    if not (name and split):
        raise PromptjaxError(
            f"{address} needs a name and a split, as in tfds:glue/sst2/validation."
        )
    with paths.scratch("rows.jsonl") as file:
        # TFDS prints its progress, and standard output may be where the results go.
        with file.open("w", encoding="utf-8") as stream, contextlib.redirect_stdout(sys.stderr):
            stream.writelines(f"{as_json(row)}\n" for row in _rows(name, split))
        yield file


def _rows(name: str, split: str) -> Iterator[Row]:
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True  # Or it looks for a cloud's credentials and for a bucket.
    try:
        family = name.partition("/")[0].partition(":")[0]
        with contextlib.suppress(ModuleNotFoundError):  # Some are known only once imported.
            importlib.import_module(f"tensorflow_datasets.text.{family}")
        builder = tfds.builder(name)
        features = builder.info.features
        for example in _examples(tfds, builder, name, split):
            row = {key: _plain(tfds, features[key], value) for key, value in example.items()}
            yield row | _AS_OURS[family](row) if family in _AS_OURS else row
    except Exception as error:  # Each data set's own code runs here.
        cause = (str(error).strip() or repr(error)).splitlines()[0][:300].rstrip(".")
        if "No module named 'tensorflow'" in str(error):  # TFDS may wrap the ImportError.
            cause = "TFDS needs TensorFlow for it. Install promptjax with the extra tfds"
        raise PromptjaxError(f"Cannot read {PREFIX}{name}/{split}: {cause}.") from None


def _examples(tfds: Any, builder: Any, name: str, split: str) -> Iterable[Row]:
    if not builder.is_prepared():
        # ArrayRecord is readable without TensorFlow, but TFDS installs it only on Linux. Its
        # Parquet is no substitute: in 4.9.10 that loses rows and ignores a split's slice.
        file_format = "array_record" if importlib.util.find_spec("array_record") else "tfrecord"
        builder = tfds.builder(name, file_format=file_format)
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    if builder.info.file_format in tfds.core.FileFormat.with_random_access():
        return builder.as_data_source(split=split)
    return tfds.as_numpy(builder.as_dataset(split=split))


def _plain(tfds: Any, feature: Any, value: Any) -> Any:
    if isinstance(feature, tfds.features.ClassLabel):
        return feature.int2str(int(value)) if value >= 0 else None
    return as_text(value) if isinstance(value, bytes) else value
