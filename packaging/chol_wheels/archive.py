"""Unpacking a wheel that nobody vouches for, and packing one reproducibly."""

from __future__ import annotations

import base64
import csv
import email.parser
import errno
import hashlib
import io
import lzma
import posixpath
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from chol import atomic
from chol.errors import InputError, UnavailableError
from chol_wheels import elf, linker, pe

# NVIDIA's largest wheels unpack to about 1 GiB, at under three times their packed size.
MAX_BYTES = 16 * 2**30
MAX_RATIO = 100
ALWAYS_ALLOWED_BYTES = 256 * 2**20
MAX_MEMBERS = 200_000

# Where wheels are taken to be installed when they are examined. No real folder has this name.
PREFIX = "/prefix"
SITE = f"{PREFIX}/lib/python3.X/site-packages"
_SCHEME = {"purelib": SITE, "platlib": SITE, "scripts": f"{PREFIX}/bin", "data": PREFIX}

WINDOWS = "win_amd64"

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
# A bad bzip2 stream, an offset before the start of the archive, or a file and a folder of one name.
_DAMAGE_ERRNOS = (None, errno.EINVAL, errno.EEXIST, errno.ENOTDIR, errno.EISDIR)
_EPOCH = (1980, 1, 1, 0, 0, 0)


class _RefusalError(Exception):
    """The reason for refusing a wheel, worded to follow its name."""


@dataclass(frozen=True, slots=True)
class Wheel:
    """A wheel, unpacked in `folder`. Members are named as in the archive."""

    path: Path
    folder: Path
    name: str
    tags: frozenset[Tag]
    dist_info: str
    requirements: tuple[Requirement, ...]
    binaries: dict[str, elf.Binary]

    @property
    def machine(self) -> str | None:
        """The architecture in its Linux tag, such as `x86_64`."""
        found = (re.fullmatch(r"(?:linux|manylinux[\d_]*)_([a-z].*)", tag.platform) for tag in self.tags)
        return min((match[1] for match in found if match), default=None)

    @property
    def windows(self) -> bool:
        return any(tag.platform == WINDOWS for tag in self.tags)

    @property
    def python_version(self) -> str | None:
        """The one Python version that its tag admits, if there is one."""
        found = (re.fullmatch(r"cp3(\d+)t?", tag.abi) for tag in self.tags)
        return min((f"3.{match[1]}" for match in found if match), default=None)

    @property
    def members(self) -> list[str]:
        return _members(self.folder)

    @property
    def metadata(self) -> Path:
        return self.folder / self.dist_info / "METADATA"

    def unrecorded(self) -> list[str]:
        """The members that RECORD omits or gives the wrong hash for, and those that it invents."""
        text = (self.folder / self.dist_info / "RECORD").read_text(encoding="utf-8", errors="replace")
        try:
            listed = {row[0]: row[1] for row in csv.reader(io.StringIO(text)) if len(row) > 1}
        except csv.Error:
            listed = {}
        listed = {name: digest for name, digest in listed.items() if not name.endswith("/")}
        wrong = []
        for name in _members(self.folder):
            digest = listed.pop(name, "")
            algorithm = "sha512" if digest.startswith("sha512=") else "sha256"
            exempt = name.startswith(f"{self.dist_info}/RECORD")  # itself, and its signatures
            if not exempt and digest != _digest(self.folder / name, algorithm):
                wrong.append(name)
        return wrong + list(listed)


def installed_path(member: str) -> str:
    """Where a member of a wheel lies once installed."""
    if match := re.fullmatch(r"[^/]+\.data/([^/]+)/(.+)", member):
        return posixpath.join(_SCHEME.get(match[1], f"{PREFIX}/include"), match[2])
    return f"{SITE}/{member}"


def in_site(path: str) -> bool:
    """Whether an installed path lies in site-packages."""
    return f"{path}/".startswith(f"{SITE}/")


def stays_inside(entry: str, binary: str) -> bool:
    """Whether a search path entry of an installed binary leads into its environment, wherever that lies."""
    return linker.is_relocatable(entry) and f"{linker.expand(entry, binary)}/".startswith(f"{PREFIX}/")


def unpack(path: Path, folder: Path) -> Wheel:
    """Unpack a wheel into the new folder `folder`, or refuse it with an `InputError`."""
    try:
        return _unpack(path, folder)
    except UnavailableError:
        raise
    except _RefusalError as refusal:
        raise InputError(f"{path} {refusal}") from None
    except (*_ZIP_ERRORS, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _DAMAGE_ERRNOS:
            raise
        raise InputError(f"{path} is damaged: {error}. Build or download it again.") from None


def pack(wheel: Wheel, path: Path) -> None:
    """Write the wheel's folder as it now is, with a new RECORD. The same content gives the same bytes."""
    record = f"{wheel.dist_info}/RECORD"
    names = [name for name in _members(wheel.folder) if not name.startswith(record)]
    names.sort(key=lambda name: name.startswith(f"{wheel.dist_info}/"))
    with (wheel.folder / record).open("w", encoding="utf-8", newline="") as stream:
        rows = [(n, _digest(wheel.folder / n), (wheel.folder / n).stat().st_size) for n in names]
        csv.writer(stream, lineterminator="\n").writerows([*rows, (record, "", "")])
    with atomic.replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name in (*names, record):
            status = (wheel.folder / name).stat()
            info = zipfile.ZipInfo(name, _EPOCH)
            info.compress_type = zipfile.ZIP_DEFLATED
            info.file_size = status.st_size
            info.external_attr = (stat.S_IFREG | _permissions(status.st_mode)) << 16
            with (wheel.folder / name).open("rb") as source, archive.open(info, "w") as target:
                shutil.copyfileobj(source, target)


def _unpack(path: Path, folder: Path) -> Wheel:
    if not path.is_file():
        raise _RefusalError("is not a file" if path.exists() else "does not exist")
    try:
        name, _, _, tags = parse_wheel_filename(path.name)
    except InvalidWheelFilename:
        raise _RefusalError("is not named as a wheel is: NAME-VERSION-PYTHON-ABI-PLATFORM.whl") from None
    if not any(tag.platform.startswith(("any", "linux", "manylinux", WINDOWS)) for tag in tags):
        raise _RefusalError(f"is not for Linux with glibc or for {WINDOWS}, the platforms that this examines")
    with zipfile.ZipFile(path) as archive:
        _check_listing(archive.infolist(), path.stat().st_size)
        for member in archive.infolist():
            if not member.is_dir():
                target = folder / member.filename
                target.parent.mkdir(parents=True, exist_ok=True)
                # zipfile stops at the size that the listing declares, and checks the CRC.
                with archive.open(member) as source, target.open("xb") as copy:
                    shutil.copyfileobj(source, copy)
                target.chmod(_permissions(member.external_attr >> 16))
    dist_info = _dist_info(folder)
    read = pe.read if any(tag.platform == WINDOWS for tag in tags) else elf.read
    binaries = {member: binary for member in _members(folder) if (binary := read(folder / member))}
    return Wheel(path, folder, name, tags, dist_info.name, tuple(_requirements(dist_info)), binaries)


def _check_listing(members: list[zipfile.ZipInfo], packed_bytes: int) -> None:
    if len(members) > MAX_MEMBERS:
        raise _RefusalError(f"lists {len(members)} files, more than any real wheel; it was not unpacked")
    size = sum(member.file_size for member in members)
    if size > min(MAX_BYTES, max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * packed_bytes)):
        raise _RefusalError(f"would unpack from {packed_bytes:,} to {size:,} bytes; it was not unpacked")
    seen = set()
    for name in (member.filename for member in members):
        if re.search(r"^/|^[A-Za-z]:|\\|(^|/)\.\.(/|$)", name):
            raise _RefusalError(f"has a path that escapes it, {name!r}; it was not unpacked")
        if not name or max(len(part.encode()) for part in name.split("/")) > 255 or len(name) > 2048:
            raise _RefusalError(f"has a path that no file system can hold, {name[:80]!r}")
        if name in seen and not name.endswith("/"):
            raise _RefusalError(f"holds {name!r} twice. Build it again.")
        seen.add(name)


def _dist_info(folder: Path) -> Path:
    found = list(folder.glob("*.dist-info"))
    if len(found) != 1:
        raise _RefusalError(f"is not a wheel: it has {len(found)} .dist-info folders, and should have one")
    for name in ("METADATA", "WHEEL", "RECORD"):
        if not (found[0] / name).is_file():
            raise _RefusalError(f"is not a wheel: it has no {found[0].name}/{name}")
    return found[0]


def _requirements(dist_info: Path) -> Iterator[Requirement]:
    text = (dist_info / "METADATA").read_text(encoding="utf-8", errors="replace")
    for line in email.parser.HeaderParser().parsestr(text).get_all("Requires-Dist", []):
        try:
            yield Requirement(" ".join(line.split()))
        except InvalidRequirement:
            raise _RefusalError(f"has a requirement that cannot be read: {line!r}") from None


def _members(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _permissions(mode: int) -> int:
    return 0o755 if mode & 0o111 else 0o644


def _digest(file: Path, algorithm: str = "sha256") -> str:
    with file.open("rb") as stream:
        digest = hashlib.file_digest(stream, algorithm).digest()
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"
