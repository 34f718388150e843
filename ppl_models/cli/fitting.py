"""The commands `models`, `explain`, `check`, `fit`, `continue` and `save`."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_models import files
from ppl_models.cli import models
from ppl_models.cli.inputs import add_input_options, read_inputs
from ppl_models.cli.output import add_json_option, print_rows, print_value
from ppl_models.cli.outputs import check_output
from ppl_models.cli.preprocessing import add_preprocessing_options, build_corpus
from ppl_models.cli.processes import add_process_options, joined, own_messages
from ppl_models.errors import InputError

if TYPE_CHECKING:
    from ppl_models.api.handle import Fit


def register(commands: Any) -> None:
    listing = commands.add_parser("models", help="list the zoo")
    explain = commands.add_parser("explain", help="print each site's conditional and kernel")
    explain.add_argument("model", metavar="M", help=models.MODEL_HELP)
    add_input_options(explain, required=False)
    add_preprocessing_options(explain)
    models.add_plan_options(explain)

    check = commands.add_parser("check", help="test a model's sampler against its own simulations")
    check.add_argument("model", metavar="M", help=models.MODEL_HELP)

    fit = commands.add_parser("fit", help="fit a model and save it")
    add_input_options(fit)
    fit.add_argument("--model", default="lda", metavar="M", help=f"{models.MODEL_HELP} (default: lda)")
    fit.add_argument("--out", default="fit.nc", metavar="FILE", help="default: fit.nc")
    fit.add_argument("--resume", action="store_true", help="go on from the checkpoint of an interrupted fit")
    _add_saving_options(fit)
    models.add_fit_options(fit)
    add_preprocessing_options(fit)
    add_process_options(fit)

    more = commands.add_parser("continue", help="add draws to a saved fit")
    models.add_saved_fit(more)
    more.add_argument("--draws", type=int, default=200, metavar="N", help="default: 200")
    more.add_argument("--out", metavar="FILE", help="default: the same file")
    _add_saving_options(more)

    copy = commands.add_parser("save", help="copy a saved fit, to leave out its text or to slim it")
    models.add_saved_fit(copy)
    copy.add_argument("--out", required=True, metavar="FILE", help="the file to write")
    copy.add_argument("--pseudonyms", action="store_true", help="replace the authors' names throughout")
    _add_saving_options(copy)

    runs = {
        listing: run_models,
        explain: run_explain,
        check: run_check,
        fit: run_fit,
        more: run_continue,
        copy: run_save,
    }
    for parser, run in runs.items():
        add_json_option(parser)
        parser.set_defaults(run=run)


def _add_saving_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-text", action="store_true", help="leave out the messages' text and words")
    parser.add_argument(
        "--slim", action="store_true", help="also leave out the draws, for a small file to share"
    )


def run_models(args: argparse.Namespace) -> None:
    from ppl_models.models import models as zoo_table

    print_rows(zoo_table(), args)


def run_explain(args: argparse.Namespace) -> None:
    from ppl_models.api.declaring import explain

    corpus = build_corpus(read_inputs(args)[0], args) if args.files else None
    text = explain(args.model, corpus, **models.fit_options(args))
    if args.json:
        return print_value({"model": args.model, "plan": text}, args)
    print(
        text
        if args.files
        else f"{text}\nSizes are those of a tiny stand-in; name your files to see their own."
    )


def run_check(args: argparse.Namespace) -> None:
    from ppl_models.api.declaring import check

    result = check(args.model)
    if not result:
        raise InputError(f"{args.model} {result}")
    print_value({"model": args.model, "result": str(result)}, args)


def run_fit(args: argparse.Namespace) -> None:
    if not args.process_index:
        check_output(args.out, args, files.FIT)
    from ppl_models.api.fit import fit
    from ppl_models.fitting.checkpoints import check_checkpoint, own_checkpoint
    from ppl_models.models import resolve

    model, checkpoint = resolve(args.model), Path(f"{args.out}.checkpoint")
    own = Path(own_checkpoint(checkpoint, args.process_index or 0))
    check_checkpoint(own, args.resume, args.method)
    if args.resume and not own.exists():
        print(f"ppl-models: there is no {own}, so the fit starts from the beginning", file=sys.stderr)
    with joined(args) as cluster:
        corpus = build_corpus(own_messages(args, cluster), args, cluster)
        result = fit(
            model,
            corpus,
            checkpoint=checkpoint,
            resume=args.resume,
            cluster=cluster,
            **models.fit_options(args),
        )
        if not args.process_index:
            _save(result, args.out, args)
    if args.method != "em":  # any checkpoint is this run's own, or the one that it went on from
        own.unlink(missing_ok=True)
    if not args.process_index:
        _print_fit(result, args.model, args.out, args)


def run_continue(args: argparse.Namespace) -> None:
    out = args.out or args.fit
    if Path(out).resolve() != Path(args.fit).resolve():
        check_output(out, args, files.FIT)
    elif args.no_text or args.slim:
        raise InputError(f"{args.fit} would lose its text. Name another file with --out.")
    earlier = models.saved_fit(args)
    files.check_writable(out, Path(args.fit).stat().st_size)
    result = earlier.sample_more(args.draws)
    _save(result, out, args)
    _print_fit(result, args.model or result.name, out, args)


def run_save(args: argparse.Namespace) -> None:
    check_output(args.out, args, files.FIT)
    result = models.saved_fit(args)
    result = result.pseudonymised() if args.pseudonyms else result
    _save(result, args.out, args)
    _print_fit(result, args.model or result.name, args.out, args)


def _save(result: "Fit", out: str, args: argparse.Namespace) -> None:
    from ppl_models.api.saving import save

    save(result, out, text=not args.no_text, slim=args.slim, overwrite=args.overwrite)


def _print_fit(result: "Fit", model: str, out: str, args: argparse.Namespace) -> None:
    print_value({"model": model, **result.facts(), **result.corpus.sizes(), "out": out}, args)
