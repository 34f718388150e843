"""The command `demo`."""

import argparse
from typing import Any

from ppl_models import files
from ppl_models.cli.output import add_json_option, print_rows, print_value
from ppl_models.cli.outputs import check_output


def register(commands: Any) -> None:
    demo = commands.add_parser("demo", help="simulate a forum, fit it, and write a report in this folder")
    demo.add_argument("--seed", type=int, default=0, metavar="S", help="default: 0")
    demo.add_argument("--out", default="demo-report.html", metavar="F", help="default: demo-report.html")
    add_json_option(demo)
    demo.set_defaults(run=run_demo)


def run_demo(args: argparse.Namespace) -> None:
    from ppl_models import demo
    from ppl_models.report import write_report

    check_output(args.out, args, files.REPORT)
    fit, found = demo.run(args.seed)
    report = write_report(fit, args.out, overwrite=args.overwrite, title="A simulated hobby forum")
    if args.json:
        return print_value({"topics": found.to_dicts(), "report": str(report)}, args)
    sizes = fit.corpus.sizes()
    print(f"Simulated {sizes['threads']} threads and {sizes['replies']:,} replies, and fitted {fit.name}.\n")
    print_rows(found, args)
    print(f"\nWrote {report}. Open it in a browser.")
