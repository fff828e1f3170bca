"""The `simstat` command."""

import gc
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from simstat.core.errors import ConfigError
from simstat.workflow.process_control import USER_ERRORS, format_user_error
lazy from simstat.commands.archive.command import create_archive

app = typer.Typer(
    help="Monte Carlo studies that check themselves. Start with `simstat init && simstat run`.",
    epilog="Exit codes: 0 done; 1 the run failed; 2 a wrong config or command, or another run "
    "in the directory; 3 a check disagrees, with --strict; 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

DEFAULT_CONFIG = Path("config.yaml")
ConfigPath = Annotated[
    Path, typer.Argument(help="The config; its paths are relative to its directory.")
]
Cores = Annotated[
    int | None, typer.Option("--cores", "-c", min=1, help="Cores to use; all by default.")
]
Verify = Annotated[
    bool,
    typer.Option(
        "--verify", help="Recompute a sample of your code's stored results, however slow."
    ),
]


@app.command(epilog="Words after `--` go to Snakemake, as in `simstat run -- --dry-run`.")
def run(
    context: typer.Context,
    config: ConfigPath = DEFAULT_CONFIG,
    cores: Cores = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 3 if a theory check disagrees.")
    ] = False,
    slurm: Annotated[
        bool, typer.Option("--slurm", help="Submit the jobs to Slurm (needs the slurm extra).")
    ] = False,
    verify: Verify = False,
) -> None:
    """Run the studies and write the report. Stored replications are used again."""
    from simstat.commands.progress import show_progress
    from simstat.workflow.snakemake.launcher import build_slurm_arguments, run_workflow

    arguments = [*(build_slurm_arguments() if slurm else ()), *(context.obj or ())]
    with show_progress() as on_progress:
        outcome = run_workflow(config, cores, arguments, on_progress, verify)
    if outcome:
        print(
            outcome.summary,
            *([f"Report: {outcome.page_path}"] if outcome.page_path else []),
            sep="\n",
        )
        raise typer.Exit(3 if strict and outcome.summary.verdicts["disagrees"] else 0)


@app.command()
def watch(
    config: ConfigPath = DEFAULT_CONFIG,
    cores: Cores = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="A free one by default.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the report in a browser.")] = True,
) -> None:
    """Keep the report open in a browser, and current as you save the config, code or data."""
    from simstat.commands.watch.loop import watch_config

    watch_config(config, cores, port, browser)


@app.command()
def init(
    directory: Annotated[Path, typer.Argument(help="Where to write; created if missing.")] = Path(),
    example: Annotated[
        str, typer.Option(metavar="NAME", help="The example to start from; `list` names them.")
    ] = "starter",
) -> None:
    """Write a commented config and its code to start from. Overwrites nothing."""
    from simstat.commands.init import init_project

    print(init_project(directory, example))


@app.command()
def check(config: ConfigPath = DEFAULT_CONFIG, cores: Cores = None, verify: Verify = False) -> None:
    """Validate a config, try a few replications, and forecast time and disk."""
    from simstat.commands.check import check_config

    print(check_config(config, cores, verify))


@app.command()
def replay(
    study: Annotated[str, typer.Argument(help="The name of a custom study.")],
    replication: Annotated[int, typer.Option(min=1, help="Counted from 1.")] = 1,
    cell: Annotated[int, typer.Option(min=1, help="Counted from 1, in the table's order.")] = 1,
    method: Annotated[
        str | None,
        typer.Option(
            "--method", "--step", help="One method or shared step; all methods by default."
        ),
    ] = None,
    levels: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="SETTING=VALUE", help="A level of the method's settings."),
    ] = None,
    config: Annotated[Path, typer.Option(help="The config that holds the study.")] = DEFAULT_CONFIG,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--override", metavar="KEY=VALUE", help="As Snakemake's --config in the run."),
    ] = None,
    debug: Annotated[bool, typer.Option("--debug", help="Open pdb at a failure.")] = False,
    save: Annotated[Path | None, typer.Option(help="Pickle the data set to this file.")] = None,
) -> None:
    """Run one replication of a custom study again, with its traceback.

    The report gives the whole command for each failure.
    """
    from simstat.commands.replay import replay_replication

    settings = {key: value for key, _, value in (level.partition("=") for level in levels or ())}
    raise typer.Exit(
        replay_replication(
            config, study, cell, method, settings, replication, debug, save, overrides or ()
        )
    )


@app.command()
def clean(
    config: ConfigPath = DEFAULT_CONFIG,
    drop_others: Annotated[
        bool, typer.Option("--drop-others", help="Also drop the results of all other configs.")
    ] = False,
) -> None:
    """Drop the cached results that no config in the directory needs."""
    from simstat.commands.clean import clean_cache

    print(clean_cache(config, drop_others))


@app.command()
def archive(
    config: ConfigPath = DEFAULT_CONFIG,
    output: Annotated[Path, typer.Option("--output", "-o", help="The zip file.")] = Path(
        "study.zip"
    ),
    data: Annotated[bool, typer.Option(help="Include the input data.")] = True,
    cores: Cores = None,
) -> None:
    """Pack the config, code, inputs, report and library versions, as a journal asks for them.

    A report that is out of date is made again first.
    """
    print(create_archive(config, output, data, cores))


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, which gives editors completion."""
    from simstat.config.json_schema import format_json_schema

    print(format_json_schema(), end="")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    for signal_number in (signal.SIGTERM, signal.SIGHUP):  # handled like Ctrl-C
        if signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, signal.default_int_handler)
    argv = sys.argv[1:]
    separator_index = argv.index("--") if "--" in argv and argv[0] == "run" else len(argv)
    try:
        app(argv[:separator_index], prog_name="simstat", obj=argv[separator_index + 1 :])
    except USER_ERRORS as error:
        print(format_user_error(error), file=sys.stderr)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
    finally:
        gc.freeze()  # a final garbage collection would only delay the exit
