"""Arguments in, text out. Frameworks are imported inside the commands, so that `--help` answers at once."""

import gc
import os
import sys
import warnings

import typer

from padless.cli import attention, demo, export, forecast, run, train
from padless.cli.stopping import ending_on_signals
from padless.errors import PadlessError

app = typer.Typer(
    help="Train and run Transformers on your own files, fast, on the machine you have.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(train.app, name="train")
for command in (
    run.translate,
    run.classify,
    run.tag,
    run.embed,
    forecast.forecast,
    run.evaluate,
    attention.attention,
    export.export,
    run.info,
    demo.demo,
):
    app.command()(command)


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # Importing Numba or PyTorch makes many objects, and collecting among them is a fifth of a short command.
    gc.set_threshold(200_000)
    warnings.showwarning = _show_notice
    try:
        try:
            with ending_on_signals():
                app(prog_name="padless")
        finally:
            sys.stdout.flush()  # left until Python exits, a closed pipe could not be caught
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for what is still buffered
        sys.exit(1)
    except (PadlessError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        sys.exit("error: this needs PyTorch, and only what running needs is installed. pip install torch")
    except MemoryError:
        sys.exit("error: out of memory. Use a smaller model, batch or beam.")
    finally:
        gc.freeze()


def _show_notice(message: object, *_: object, **__: object) -> None:
    print(f"note: {message}", file=sys.stderr)
