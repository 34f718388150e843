"""The options of the commands that name a model or a saved fit."""

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ppl_models.api.handle import Fit

MODEL_HELP = "a zoo name or file.py:function, with any :key=value after it, as in link_lda:count_by=comment"


def _sites(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip() not in ("", "none")]


def add_plan_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--topics", type=int, metavar="K", help="the model's num_topics")
    parser.add_argument(
        "--maximize", type=_sites, metavar="SITE,...", help="sites to maximise instead of sampling"
    )
    parser.add_argument(
        "--collapse", type=_sites, metavar="SITE,...", help="tables to integrate out, or 'none'"
    )


def add_fit_options(parser: argparse.ArgumentParser) -> None:
    add_plan_options(parser)
    group = parser.add_argument_group("fitting")
    group.add_argument("--method", type=str.lower, choices=("gibbs", "em"), help="default: gibbs")
    group.add_argument("--chains", type=int, metavar="C", help="independent chains (default: 1)")
    group.add_argument("--draws", type=int, metavar="N", help="exact sweeps to keep (default: 200)")
    group.add_argument(
        "--warmup", type=int, metavar="N", help="exact sweeps to discard (default: until settled)"
    )
    group.add_argument(
        "--no-search",
        dest="search",
        action="store_false",
        default=None,
        help="take one quick start, whose topics depend on the seed",
    )
    group.add_argument("--init", metavar="FIT", help="start from this fit, whose topics keep their numbers")
    group.add_argument("--seed", type=int, metavar="S", help="default: 0")


def fit_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keywords of `fit`."""
    names = {"topics": "num_topics", "chains": "num_chains", "draws": "num_draws", "warmup": "num_warmup"}
    names |= {name: name for name in ("method", "seed", "search", "init", "maximize", "collapse")}
    options = {
        keyword: value for name, keyword in names.items() if (value := getattr(args, name, None)) is not None
    }
    if "init" in options:
        from ppl_models.api.handle import load

        options["init"] = load(options["init"])
    return options


def add_saved_fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("fit", metavar="FIT", help="a file that `fit` wrote")
    parser.add_argument("--model", metavar="M", help="file.py:function, for a model outside the zoo")


def saved_fit(args: argparse.Namespace) -> "Fit":
    from ppl_models.api.handle import load

    return load(args.fit, args.model)
