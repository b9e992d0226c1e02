"""Runs the suites in bench/peers, records their results, and rewrites the docs' table."""

import argparse
import importlib
import json
import pkgutil
import re

from . import peers
from .harness import measure
from .report import RESULTS, write_report


def main() -> None:
    suites = [module.name for module in pkgutil.iter_modules(peers.__path__)]
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", default=suites, help=", ".join(suites))
    parser.add_argument("-k", default="", metavar="REGEX", help="only cases with such a title")
    parser.add_argument("--alone", action="store_true", help="time lrcore only; record nothing")
    options = parser.parse_args()
    for suite in options.suites:
        cases = importlib.import_module(f"bench.peers.{suite}").CASES
        file = RESULTS / f"{suite}.json"
        results = json.loads(file.read_text()) if file.exists() else {}
        for title in (title for title in cases if re.search(options.k, title, re.IGNORECASE)):
            case = cases[title]()
            if options.alone:
                case.contenders = {"lrcore": case.contenders["lrcore"]}
            results[title] = measure(case)
            print(title, *results[title]["contenders"].items(), sep="\n    ", flush=True)
            if not options.alone:
                current = {title: results[title] for title in cases if title in results}
                file.write_text(json.dumps(current, indent=1, ensure_ascii=False) + "\n")
    write_report()


main()
