"""The project that a coding agent works in, and the name of a session there."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

_WORKTREE_FILES = ("gitdir", "commondir")


def project_of(folder: str) -> str:
    """The repository that a folder is or was in, or else the folder. A worktree belongs to its main repository."""
    with suppress(OSError, ValueError):
        if (place := Path(folder)).is_absolute() or place.is_dir():
            place = place.resolve()
            root = next((one for one in (place, *place.parents) if (one / ".git").exists()), None)
            return str(_main_tree(root) if root else place if place.is_dir() else folder)
    return folder


def _main_tree(root: Path) -> Path:
    """The main repository has to name the worktree too, or any download could claim another project's memory."""
    with suppress(OSError, ValueError):
        entry = root / (root / ".git").read_text("utf-8").removeprefix("gitdir:").strip()
        named, common = ((entry / (entry / name).read_text("utf-8").strip()).resolve() for name in _WORKTREE_FILES)
        if named == root / ".git" and entry.resolve().parent.parent == common:
            return common.parent if common.name.startswith(".") else common
    return root


def session_name(project: str, session_id: str) -> str:
    return f"{PurePosixPath(project.replace(chr(92), '/')).name} {session_id}".strip()
