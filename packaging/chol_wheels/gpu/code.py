"""The kernels of some binaries, and the rules by which a GPU and its driver can use them."""

from __future__ import annotations

import mmap
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from chol.errors import InputError
from chol_wheels import tools
from chol_wheels.gpu import fatbin
from chol_wheels.gpu.fatbin import Image

Pair = tuple[int, int]

# PTX x.y came with CUDA (x + 4).y, but for these.
_PTX_RELEASES = {(8, 6): (12, 7), (8, 7): (12, 8), (8, 8): (12, 9)}
# The format of machine code that CUDA 13 writes for every architecture, and CUDA 12 only from 10.0 on.
_NEW_FORMAT = (1, 8)


def dotted(pair: Pair) -> str:
    return f"{pair[0]}.{pair[1]}"


def runs_on(image: Image, capability: Pair) -> bool:
    """Machine code runs on later GPUs of its major version, and PTX on all later ones."""
    if image.suffix == "a":
        return capability == image.capability
    unbound = image.is_ptx and not image.suffix
    return capability >= image.capability and (unbound or capability[0] == image.capability[0])


def oldest_driver(image: Image) -> Pair:
    """The CUDA version that a driver must support to load an image, as far as the image shows it."""
    if image.is_ptx:
        return _PTX_RELEASES.get(image.version, (image.version[0] + 4, image.version[1]))
    return (13, 0) if image.version >= _NEW_FORMAT and image.capability < (10, 0) else (0, 0)


@dataclass(frozen=True, slots=True)
class Summary:
    """The compute capabilities that there is code for.

    Attributes:
        partial: Those of `machine_code` for which there is under half as much as for the best served.
        ptx: The oldest that there is PTX for; the driver compiles it for that GPU and all later ones.
        ptx_driver: The CUDA version that a driver must support to do so.
    """

    machine_code: tuple[str, ...]
    partial: tuple[str, ...]
    ptx: str | None
    ptx_driver: str | None

    def __str__(self) -> str:
        names = [f"{each} (in part)" if each in self.partial else each for each in self.machine_code]
        compiled = f"machine code for compute capability {', '.join(names)}" if names else "no machine code"
        if self.ptx is None:
            return f"{compiled}; little or no PTX for later GPUs"
        return f"{compiled}; PTX for {self.ptx} and later, with a driver for CUDA {self.ptx_driver} or later"


@dataclass(frozen=True, slots=True)
class Code:
    """How many source files were compiled to each set of images."""

    modules: Counter[frozenset[Image]]

    def share(self, capability: Pair, driver: Pair | None = None) -> float:
        """How many source files' kernels run on a GPU, over how many do on the GPU that is best served.

        `driver` is the CUDA version that the driver supports.
        """
        best = max(map(self._count, {image.capability for images in self.modules for image in images}))
        return self._count(capability, driver) / best

    def _count(self, capability: Pair, driver: Pair | None = None) -> int:
        def usable(image: Image) -> bool:
            return runs_on(image, capability) and (driver is None or oldest_driver(image) <= driver)

        return sum(count for images, count in self.modules.items() if any(map(usable, images)))

    def driver_for(self, capability: Pair) -> Pair:
        """The oldest CUDA version whose driver loads all that there is for a GPU."""
        options = ([oldest_driver(i) for i in images if runs_on(i, capability)] for images in self.modules)
        return max((min(each) for each in options if each), default=(0, 0))

    def summary(self) -> Summary | None:
        """None if there are no kernels."""
        images = sorted({image for images in self.modules for image in images})
        if not images:
            return None
        compiled = {dotted(i.capability) + i.suffix: i.capability for i in images if not i.is_ptx}
        partial = [name for name, capability in compiled.items() if self.share(capability) < 0.5]
        # A stray file of PTX, as a static library leaves, does not make the rest run on later GPUs.
        portable = Code(Counter())
        for module, count in self.modules.items():
            portable.modules[frozenset(each for each in module if each.is_ptx and not each.suffix)] += count
        half = max(self._count(image.capability) for image in images) / 2
        oldest = next((i.capability for i in images if portable._count(i.capability) >= half), None)
        ptx = (dotted(oldest), dotted(portable.driver_for(oldest))) if oldest else (None, None)
        return Summary(tuple(compiled), tuple(partial), *ptx)


def read(files: Iterable[Path]) -> Code:
    """The kernels that nvcc embedded in these ELF or PE files. Any other file has none."""
    modules: Counter[frozenset[Image]] = Counter()
    for file in files:
        try:
            for start, size in _sections(file):
                with (
                    file.open("rb") as stream,
                    mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
                ):
                    modules.update(fatbin.modules(data, start, size))
        except fatbin.FatbinError as error:
            raise InputError(
                f"{file.name} is damaged: its GPU code {error}. Build or download it again."
            ) from None
    return Code(modules)


def _sections(file: Path) -> Iterator[Pair]:
    """The offset and size of the section that holds the fat binaries, if there is one."""
    with file.open("rb") as stream:
        magic = stream.read(4)
        if magic == b"\x7fELF":
            tools.require("elftools")
            from elftools.elf.elffile import ELFFile

            try:
                section = ELFFile(stream).get_section_by_name(".nv_fatbin")
            except Exception as error:  # on damaged input, pyelftools lets through whatever its parsers raise
                raise fatbin.FatbinError(f"cannot be located ({error})") from None
            if section is not None and section["sh_type"] != "SHT_NOBITS":
                yield section["sh_offset"], section["sh_size"]
        elif magic.startswith(b"MZ"):
            tools.require("pefile")
            import pefile

            try:
                with pefile.PE(file, fast_load=True) as image:
                    sections = [each for each in image.sections if each.Name == b".nv_fatb"]
            except pefile.PEFormatError as error:
                raise fatbin.FatbinError(f"cannot be located ({error.value})") from None
            for each in sections[:1]:
                yield each.PointerToRawData, min(each.Misc_VirtualSize, each.SizeOfRawData)
