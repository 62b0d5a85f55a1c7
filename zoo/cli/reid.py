"""One function for each command of `zoo reid`."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from zoo.data.folders import expand_folders
from zoo.data.reading import readable
from zoo.errors import ZooError
from zoo.files import check_writable, replacing
from zoo.reid import Gallery, index
from zoo.reid.job import train_embedder
from zoo.reid.people import find_test
from zoo.reid.sheet import contact_sheet
from zoo.reid.vectors import score_people
from zoo.runtime import open_runner

from .text import Result, printable, table

_NO_THRESHOLD = "too few named photos to calibrate a threshold: index more people, or search with --threshold"


def run_train(args: Namespace) -> Result:
    options = {name: getattr(args, name) for name in ("model", "size", "epochs", "rate", "seed")}
    summary = train_embedder(args.photos, args.output, **options)
    files = f"{summary['output']}: verified, {summary['bytes'] / 1e6:.2f} MB\nKeras model: {summary['keras']}"
    return summary, f"{_scores_text(summary)}\n{files}"


def run_eval(args: Namespace) -> Result:
    queries, gallery = find_test(args.photos)
    scores = asdict(score_people(open_runner(args.model), queries, gallery))
    return scores, _scores_text(scores)


def run_index(args: Namespace) -> Result:
    done = index(args.model, args.photos, args.output, drop_missing=args.drop_missing)
    threshold = _NO_THRESHOLD if done.threshold is None else f"threshold {done.threshold:.3f}"
    return asdict(
        done
    ), f"{args.output}: {done.photos} photos, {done.embedded} new, of {done.people} people\n{threshold}"


def run_search(args: Namespace) -> Result:
    photos = expand_folders(args.images)
    if args.sheet:
        if args.sheet.suffix.lower() != ".html":
            raise ZooError(f"expected a sheet whose name ends in .html, received {args.sheet}")
        check_writable(args.sheet)
    gallery = Gallery(args.model, args.gallery)
    photos = [photos[number] for number in readable(photos)]
    answers = gallery.search(photos, args.top, args.threshold)
    if args.sheet:
        with replacing(args.sheet) as draft:
            draft.write_text(contact_sheet(args.gallery, photos, answers), "utf-8", "replace")
    results, parts = [], []
    for photo, answer in zip(photos, answers, strict=True):
        results.append({"path": str(photo)} | asdict(answer))
        rows = [(f"  {match.score:.3f}", match.identity or "-", match.path) for match in answer.matches]
        parts.append(f"{printable(photo)}: {printable(answer.verdict)}\n{table(rows)}")
    return results, "\n".join(parts + [_NO_THRESHOLD] * (answers[0].known is None))


def _scores_text(scores: dict[str, Any]) -> str:
    ranks = ", ".join(f"rank-{rank} {scores[f'rank{rank}']:.1%}" for rank in (1, 5, 10))
    lines = [f"{ranks}, mAP {scores['mean_average_precision']:.1%} on {scores['queries']} queries"]
    if scores["unmatched"]:
        lines.append(f"left out for want of a match in the gallery: {scores['unmatched']}")
    if not scores["cross_camera"]:
        lines.append("nobody is known to be seen by two cameras, so matches from one camera count, which is easier")
    return "\n".join(lines)
