"""The flags that describe a classifier, and the files that it learns from and answers."""

from absl import flags

from promptjax.cli import common
from promptjax.cli import labelled as training
from promptjax.cli.commands import paths_of
from promptjax.data.reading import Table
from promptjax.errors import PromptjaxError
from promptjax.pipeline.options import OPTIONS
from promptjax.workflows.inputs import Input
from promptjax.workflows.recipe import Recipe


def define_flags(values: flags.FlagValues) -> None:
    common.define_input_flags(values, labels=True, pairs=True)
    training.define_train_flag(values)
    training.define_train_column_flags(values)
    help_text = (
        "A saved classifier, or an export. --train adds labels to it, and --labels or --classes "
        "give it a new list of classes; a tuned one can take another task."
    )
    flags.DEFINE_string("classifier", None, help_text, values)
    help_text = "New names for its classes, as in old=new,a=c,b=c. Two with one new name merge."
    flags.DEFINE_string("rename", None, help_text, values)
    common.define_options(values, *(name for name in OPTIONS if name not in values))


def define_minutes_flag(values: flags.FlagValues, effect: str) -> None:
    help_text = f"A time limit for the whole job. {effect}"
    flags.DEFINE_float("minutes", None, help_text, flag_values=values)


def read_recipe(values: flags.FlagValues) -> Recipe:
    """The classifier that the flags ask for, with the labels of the `--train` files added."""
    given, files = common.given_options(values), values.train or ()
    if values.classifier is None:
        if values.rename:
            raise PromptjaxError("`rename` is for the classes of a saved `classifier`.")
        train = [training.open_labelled(path, values) for path in files]
        recipe = Recipe.new(training.with_classes_of(train, given))
    else:
        recipe = Recipe.saved(values.classifier, given, rename=values.rename)
        train = [training.open_labelled(path, values, recipe.options) for path in files]
    if train:
        recipe.add(
            lambda: training.read_labelled(train, recipe.shape), training.model_labelled_in(train)
        )
    recipe.labels.refuse_to_lose()
    common.report(recipe.notes)
    return recipe


def read_input(values: flags.FlagValues, recipe: Recipe) -> tuple[Table, Input]:
    """Opens `--input`. A saved classifier's column names apply where they suit the file."""
    names = ("text_column", "pair_column")
    table = common.open_input(
        values,
        **{name: getattr(recipe.options, name) for name in names},
        labels_optional=bool(paths_of(values, ("train", "audited"))),
        borrowed=[name for name in names if not values[name].present],
    )
    recipe.given = training.with_columns_of(table, recipe.given)
    return table, Input.of_table(table, recipe.shape, seed=recipe.options.seed)
