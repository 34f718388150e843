"""`python -m benchmarks NAME [ARGUMENTS]`."""

import importlib
import sys
from pathlib import Path


def main(argv: list[str]) -> int:
    runnable = [
        path for path in sorted(Path(__file__).parent.glob("[a-z]*.py")) if "\ndef main(" in path.read_text()
    ]
    names = [path.stem.replace("_", "-") for path in runnable]
    if not argv or argv[0] not in names:
        print(f"usage: python -m benchmarks {{{','.join(names)}}} ...", file=sys.stderr)
        return 0 if argv[:1] in (["-h"], ["--help"]) else 2
    return importlib.import_module(f"benchmarks.{argv[0].replace('-', '_')}").main(argv[1:]) or 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
