"""A job with one output file for each input file, which resumes where it stopped.

A manifest in the folder names the model, the settings and each input. An output file appears only
when it is whole, and is removed before the manifest names a changed input for it. So any output
that exists belongs to the manifest, wherever a run was stopped.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nearkin.batch.job import Target
from nearkin.batch.queries import Settings
from nearkin.model.file import fingerprint
from nearkin.tables.atomic import PARTIAL_FILES, whole_file
from nearkin.tables.sources import Source

MANIFEST = "_nearkin.json"  # readers of Parquet folders skip names that start with _


@contextmanager
def unfinished_targets(
    path: str, sources: Sequence[Source], form: str, model: object, settings: Settings
) -> Iterator[list[Target]]:
    """Claim the folder for this job, and yield the outputs that are still to be written."""
    folder, named = Path(path), _output_names(sources, form)
    manifest = {
        "model": fingerprint(model),
        "settings": json.loads(json.dumps(asdict(settings))),
        "inputs": {
            name: {"path": os.path.realpath(source.path), "stamp": list(source.stamp or ())}
            for name, source in named.items()
        },
    }
    folder.mkdir(exist_ok=True)
    _stale_outputs(folder, manifest)  # refuses another's folder before the lock is put in it
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(f"Another job is writing to {folder}.") from None
    with lock:
        for leftover in folder.glob(PARTIAL_FILES):
            leftover.unlink()
        for name in _stale_outputs(folder, manifest):
            (folder / name).unlink()
        with whole_file(folder / MANIFEST) as file:
            file.write(json.dumps(manifest, indent=1).encode())
        yield [
            Target(str(folder / name), form, [source])
            for name, source in named.items()
            if not (folder / name).exists()
        ]


def _output_names(sources: Sequence[Source], form: str) -> dict[str, Source]:
    named: dict[str, Source] = {}
    taken: dict[str, Source] = {}  # whatever the case, which Windows and macOS ignore
    for source in sources:
        if source.path == "-" or not os.path.isfile(source.path):
            raise ValueError(f"{source} is not a file, so write its predictions to one file.")
        stem = Path(re.sub(r"\.(gz|bz2|xz|zst)$", "", source.path)).stem
        name = f"{'-'.join([*source.folders, stem]).lstrip('.')}.{form}"
        if name.lower() in taken:
            raise ValueError(
                f"{taken[name.lower()]} and {source} would both be written to {name}. "
                "Rename one, or pass the folder that holds both."
            )
        named[name] = taken[name.lower()] = source
    return named


def _stale_outputs(folder: Path, manifest: dict[str, Any]) -> list[str]:
    """Return the outputs whose input has changed, and refuse a folder with any other job's."""
    advice = "Choose a new folder, or empty this one."
    present = sorted(name for name in os.listdir(folder) if name[0] != "." and name != MANIFEST)
    if not present:
        return []
    try:
        earlier = json.loads((folder / MANIFEST).read_bytes())
        paths = {name: earlier["inputs"][name]["path"] for name in present}
    except FileNotFoundError, ValueError, LookupError, TypeError:
        raise ValueError(f"{folder} holds files that no job wrote there. {advice}") from None
    if earlier.get("model") != manifest["model"]:
        raise ValueError(f"{folder} holds the output of another model. {advice}")
    if earlier.get("settings") != manifest["settings"]:
        raise ValueError(f"{folder} holds output made with other options. {advice}")
    for name, path in paths.items():
        if manifest["inputs"].get(name, {}).get("path") != path:
            raise ValueError(
                f"{folder} holds {name}, from {path}, which is no part of this job. {advice}"
            )
    return [name for name in present if earlier["inputs"][name] != manifest["inputs"][name]]
