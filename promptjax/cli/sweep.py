"""Runs a grid of tasks, models, methods, templates and seeds, and writes its report.

Finished cells are kept in --workdir, so repeating the command resumes it. --config.KEY=VALUE
replaces a value of the config, as in --config.max_rows=200, --config.model=distilbert/distilgpt2
or --config.seed=13,21.
"""

from absl import flags

from promptjax.cli import common, report
from promptjax.errors import PromptjaxError
from promptjax.experiments.config import parse_value, read_configs
from promptjax.experiments.grid import make_grids
from promptjax.io import paths
from promptjax.saved.sweep import SweepFolder


def define_flags(values: flags.FlagValues) -> None:
    help_text = "A Python file with get_config(), or a built-in one such as configs/smoke.py."
    flags.DEFINE_string("config", None, help_text, values, required=True)
    flags.DEFINE_string("workdir", None, "The folder for the results.", values)
    help_text = "A folder with en/TASK/test.csv and so on. Default: the texts are downloaded."
    flags.DEFINE_string("data_dir", None, help_text, values)
    flags.DEFINE_bool("dry_run", False, "List the cells and the work, and run nothing.", values)
    report.define_output_flags(values)


def run(values: flags.FlagValues) -> None:
    keys = sorted(name.removeprefix("config.") for name in values if name.startswith("config."))
    overrides = {key: parse_value(key, getattr(values, f"config.{key}")) for key in keys}
    grids = make_grids(read_configs(values.config), overrides)
    if not (values.workdir or values.dry_run):
        raise PromptjaxError("--workdir is required: it is the folder for the results.")
    if values.data_dir is not None and not paths.names(values.data_dir):
        raise PromptjaxError(f"--data_dir={values.data_dir} is not a folder with anything in it.")
    report.check_predictions(values)
    store = SweepFolder(values.workdir) if values.workdir else None
    if store:
        store.check()
    common.report(dict.fromkeys(note for grid in grids for note in grid.notes))

    from promptjax.experiments.sweep import Sweep
    from promptjax.runtime.devices import Devices

    sweep = Sweep(grids, values.data_dir)
    if values.dry_run or store is None:
        print(*sweep.preview(store), sep="\n")
        return

    common.say(f"devices: {Devices()}")
    failed = sweep.run(store, common.say)
    if len(failed) < len(sweep.cells):
        report.run(values)
    if failed:
        raise PromptjaxError(
            f"{len(failed)} of {len(sweep.cells)} cells failed, and repeating the command tries "
            f"them again. The first is {failed[0]}: {failed[0].error}"
        )
