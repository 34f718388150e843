"""The commands `diagnose`, `match` and `recover`."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from ppl_models.cli.inputs import add_input_options, add_reading_options, read_inputs
from ppl_models.cli.models import MODEL_HELP, add_fit_options, fit_options
from ppl_models.cli.output import add_json_option, print_rows
from ppl_models.cli.preprocessing import add_preprocessing_options, build_corpus
from ppl_models.errors import InputError

if TYPE_CHECKING:
    from ppl_models.api.handle import Fit

TABLES = (
    "chains",
    "moves",
    "rhat",
    "ranges",
    "topics",
    "predictive",
    "sites",
    "disagreements",
    "matches",
    "variants",
)


def register(commands: Any) -> None:
    diagnose = commands.add_parser("diagnose", help="say whether to trust a fit, and what can be quoted")
    diagnose.add_argument(
        "fits", nargs="+", metavar="FIT", help="files that `fit` wrote; several are compared"
    )
    diagnose.add_argument(
        "--test", dest="files", nargs="+", metavar="FILE", help="held-out messages, by which to rank the fits"
    )
    add_reading_options(diagnose)
    diagnose.add_argument(
        "--table", choices=TABLES, help="print this table alone, with the rows of every fit"
    )

    match = commands.add_parser("match", help="pair the topics of two fits")
    match.add_argument("fits", nargs=2, metavar="FIT", help="files that `fit` wrote")
    match.add_argument("--field", help="compare only these words, such as comment_words")
    for parser in (diagnose, match):
        parser.add_argument(
            "--model",
            action="append",
            default=[],
            metavar="M",
            help="file.py:function, for each model outside the zoo",
        )

    recover = commands.add_parser("recover", help="fit a model's own simulation, and compare with the truth")
    add_input_options(recover)
    recover.add_argument("--model", default="lda", metavar="M", help=f"{MODEL_HELP} (default: lda)")
    recover.add_argument(
        "--given",
        action="append",
        default=[],
        metavar="SITE=VALUE",
        help="simulate with this value, such as sigma=0.2 or pi=[0.7,0.3]",
    )
    recover.add_argument("--replicates", type=int, default=1, metavar="N", help="simulations (default: 1)")
    add_fit_options(recover)
    add_preprocessing_options(recover)

    for parser, run in {diagnose: run_diagnose, match: run_match, recover: run_recover}.items():
        add_json_option(parser)
        parser.set_defaults(run=run)


def run_match(args: argparse.Namespace) -> None:
    from ppl_models.analysis.matching import match

    fits = _load(args.fits, args.model)
    print_rows(match(fits[args.fits[0]], fits[args.fits[1]], args.field), args)


def run_recover(args: argparse.Namespace) -> None:
    from ppl_models.api.recovering import recover

    given = dict(map(_site_and_value, args.given))
    corpus = build_corpus(read_inputs(args)[0], args)
    print_rows(
        recover(args.model, corpus, given=given, replicates=args.replicates, **fit_options(args)), args
    )


def _site_and_value(text: str) -> tuple[str, Any]:
    site, _, value = text.partition("=")
    try:
        return site.strip(), json.loads(value)
    except ValueError:
        raise InputError(
            f"write --given {text!r} as SITE=VALUE, such as sigma=0.2 or pi=[0.7,0.3]."
        ) from None


def run_diagnose(args: argparse.Namespace) -> None:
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
    elif args.table in ("variants", "matches"):  # these are about all of the fits already
        print_rows(getattr(result, args.table), args)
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
