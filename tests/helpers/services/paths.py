"""Where the project's programs and the installed tools are."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("BUILD", "build")
BIN = BUILD / "bin"
CACHE = Path(os.environ["DIFFSYNC_CACHE"])  # set by scripts/python


class ServiceError(Exception):
    """A server is not installed, or did not start."""


def find_program(name: str, *first: Path) -> str:
    """Look in the given directories, then on PATH, then in sbin."""
    directories = [*map(str, first), *os.get_exec_path(), "/usr/sbin"]
    found = shutil.which(name, path=os.pathsep.join(directories))
    if not found:
        raise ServiceError(f"{name} is not installed; run scripts/setup")
    return found


def find_installed_path(path: str, group: str) -> Path:
    """A file that `scripts/setup GROUP` puts in the cache."""
    if not (CACHE / path).exists():
        raise ServiceError(f"{CACHE / path} is missing; run scripts/setup {group}")
    return CACHE / path
