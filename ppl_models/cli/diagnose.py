"""The command `diagnose`."""

import argparse
from typing import TYPE_CHECKING, Any

from ppl_models.cli.inputs import add_reading_options, read_inputs
from ppl_models.cli.output import add_json_option, print_rows
from ppl_models.errors import InputError

if TYPE_CHECKING:
    from ppl_models.api.handle import Fit

TABLES = ("chains", "moves", "rhat", "ranges", "topics", "predictive", "variants")


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "diagnose", help="say whether fits ran long enough, and which topics to trust"
    )
    parser.add_argument("fits", nargs="+", metavar="FIT", help="files that `fit` wrote; several are compared")
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        metavar="M",
        help="file.py:function, for each model outside the zoo",
    )
    parser.add_argument(
        "--test", dest="files", nargs="+", metavar="FILE", help="held-out messages, by which to rank the fits"
    )
    add_reading_options(parser)
    parser.add_argument("--table", choices=TABLES, help="print this table alone, with the rows of every fit")
    add_json_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    import polars as pl

    from ppl_models.diagnostics import diagnose

    fits = _load(args.fits, args.model)
    result = diagnose(fits, test=read_inputs(args)[0] if args.files else None)
    each = {args.fits[0]: result, **result.others}
    if args.json and not args.table:
        print_rows(
            result.variants.with_columns(
                verdict=pl.Series([diagnosis.verdict for diagnosis in each.values()])
            ),
            args,
        )
    elif args.table == "variants":
        print_rows(result.variants, args)
    elif args.table:
        frames = [
            getattr(diagnosis, args.table).select(pl.lit(name).alias("fit"), pl.all())
            for name, diagnosis in each.items()
        ]
        print_rows(pl.concat(frames), args)
    else:
        print(result)


def _load(paths: list[str], models: list[str]) -> dict[str, "Fit"]:
    """Each model goes to the fits of a function of its name; a lone model, to a lone fit whatever its name."""
    from ppl_models.api.handle import load
    from ppl_models.models import resolve

    if len(paths) == len(models) == 1:
        return {paths[0]: load(paths[0], models[0])}
    given, fits = {model.name: model for model in map(resolve, models)}, {path: load(path) for path in paths}
    if spare := sorted(given.keys() - {fit.name for fit in fits.values()}):
        raise InputError(f"none of these fits is of {spare[0]!r}. Name their own functions with --model.")
    return {path: load(path, given[fit.name]) if fit.name in given else fit for path, fit in fits.items()}
