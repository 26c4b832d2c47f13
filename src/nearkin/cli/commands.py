"""The commands."""

import io
import os
import signal
import sys
from functools import partial

import click
from threadpoolctl import threadpool_limits

from nearkin import __version__
from nearkin.cli import options
from nearkin.cli.options import Value

_POLITE_KILLS = [s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # Windows gives a pipe a narrow code page
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        # A polite kill then cleans up as Ctrl-C does.
        for number in _POLITE_KILLS:
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, lambda number, _: sys.exit(128 + number))
                ctx.call_on_close(partial(signal.signal, number, signal.SIG_DFL))
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            reason = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            raise click.ClickException(reason) from error
        except (ValueError, MemoryError, ModuleNotFoundError) as error:
            raise click.ClickException(str(error) or "There is not enough memory.") from error


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="nearkin")
def main() -> None:
    """Predict a class or a number for the rows of a table, by their distance to known rows.

    A table is CSV or other delimited text, Parquet, a workbook, Arrow, JSON Lines, ARFF, svmlight,
    .npy, a folder of these, or - for standard input. It may be compressed.
    """


@main.command(epilog=options.METHOD_HELP)
@click.argument("train", type=options.TABLE)
@click.argument("inputs", metavar="INPUT...", type=options.TABLE, nargs=-1, required=True)
@options.label(required=True)
@options.predicting
@options.one_method
@options.fitting
@options.tables
def classify(train: str, inputs: tuple[str, ...], **given: Value) -> None:
    """Learn from TRAIN, and predict a class or a number for each row of INPUT."""
    from nearkin.cli import labelling, learning

    labelling.check_job(inputs, train, given)
    with threadpool_limits(given["threads"]):
        study = learning.Study(train, given, allow_absent=True)
        labelling.predict(model := study.fit(), inputs, study.training.absent, given)
        study.report(model)


@main.command(epilog=options.METHOD_HELP)
@click.argument("train", type=options.TABLE)
@options.label(required=True)
@click.option(
    "-o",
    "--output",
    metavar="MODEL",
    type=click.Path(dir_okay=False, readable=False),
    required=True,
    help="The model file to write.",
)
@options.one_method
@options.fitting
@options.tables
def fit(train: str, output: str, **given: Value) -> None:
    """Learn from TRAIN, and save the model."""
    from nearkin.cli import learning, messages
    from nearkin.model.file import save
    from nearkin.tables.atomic import check_output

    check_output(output, [train])
    if given["report"] and os.path.realpath(given["report"]) == os.path.realpath(output):
        raise click.UsageError("The model and the report need a file each.")
    with threadpool_limits(given["threads"]):
        study = learning.Study(train, given)
        save(model := study.fit(), output)
        messages.say(f"Saved the model to {output}.")
        study.report(model)


@main.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False))
@click.argument("inputs", metavar="INPUT...", type=options.TABLE, nargs=-1, required=True)
@options.predicting
@options.label(required=False)
@options.tables
def predict(model: str, inputs: tuple[str, ...], **given: Value) -> None:
    """Predict for each row of INPUT with a saved MODEL."""
    from nearkin.cli import labelling
    from nearkin.cli.given import choice
    from nearkin.model.file import load
    from nearkin.model.table_model import TableModel

    labelling.check_job(inputs, model, given)
    with threadpool_limits(given["threads"]):
        labelling.predict(TableModel.of(load(model, mmap=True)), inputs, choice(given), given)


@main.command(epilog=options.METHOD_HELP)
@click.argument("train", type=options.TABLE)
@options.label(required=True)
@options.several_methods
@options.fitting
@options.tables
def compare(train: str, **given: Value) -> None:
    """Test every method on the same held-out rows of TRAIN."""
    from nearkin.cli import learning

    with threadpool_limits(given["threads"]):
        learning.Study(train, given).compare_methods()


@main.command()
@click.argument("table", type=options.TABLE)
@click.argument("inputs", metavar="[INPUT]...", type=options.TABLE, nargs=-1)
@options.searching
@options.writing
@options.roles
@options.tables
def neighbors(table: str, inputs: tuple[str, ...], **given: Value) -> None:
    """List the rows of TABLE that are nearest to each row of INPUT.

    With no INPUT, list each row's neighbours among the other rows of TABLE.
    """
    from nearkin.cli import labelling

    labelling.check_job(inputs, table, given)
    with threadpool_limits(given["threads"]):
        labelling.list_neighbors(table, inputs, given)


@main.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False))
def info(model: str) -> None:
    """Describe a saved MODEL: its method, its columns and its classes."""
    from nearkin.cli.info import describe_file

    click.echo("\n".join(describe_file(model)))


@main.command()
def demo() -> None:
    """Classify handwritten digits, to see that all works."""
    from nearkin.cli.demo import run_demo

    run_demo(lambda arguments: classify.main(arguments, standalone_mode=False))
