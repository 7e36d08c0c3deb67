"""From what a user typed to subjects: requirements, packages, and this environment."""

from __future__ import annotations

import importlib.metadata
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

import chol.cuda
from chol.cuda import pins, provenance
from chol.cuda.search import Search
from chol.errors import InputError, UnavailableError
from chol_conformance.advice import routines
from chol_conformance.advice.releases import LIBRARIES
from chol_conformance.advice.subject import BOTH, CUDA, Bound, Subject, bounded
from chol_wheels import nvidia
from chol_wheels.index import Index, NotListedError

_FRAMEWORKS = ("cupy", "jax", "torch")
_EXAMPLES = "cuda==12.8, 'nvidia-cusolver-cu12>=11.4.5', torch==2.9.0, or the path of a wheel"


def parse(text: str) -> list[Requirement]:
    """The requirements in one argument. As people say it, "CUDA 12.8" or "12.8" is cuda==12.8."""
    if said := re.fullmatch(r"\s*(?:(cuda|cusolver|cublas)[\s=-]?)?(\d+(?:\.\d+)*)\s*", text, re.IGNORECASE):
        return [Requirement(f"{said[1] or CUDA}=={said[2]}")]
    try:
        found = [Requirement(text)]
    except InvalidRequirement as error:
        try:
            found = [Requirement(word) for word in text.split()]
        except InvalidRequirement:
            found = []
        # Several are a pin that was pasted whole, and not a requirement with its operator left out.
        if not found or not all(each.specifier for each in found):
            cause = str(error).partition("\n")[0]
            raise InputError(f"cannot read {text!r} as a requirement: {cause}. Try {_EXAMPLES}.") from None
    if any(each.url for each in found):
        raise InputError(f"{text!r} names a URL. Download or build the wheel, and give its path.")
    for each in found:
        if current := nvidia.retired(each):
            raise InputError(f"{each.name} holds no library. For CUDA 13, ask about {current}.")
        each.marker = None
    return found


def rejoined(arguments: Iterable[str]) -> list[str]:
    """The arguments, with a name and the version typed after it, as in `cuda 12.8`, made one."""
    joined: list[str] = []
    for each in arguments:
        if joined and re.fullmatch(r"[A-Za-z][\w-]*", joined[-1]) and re.fullmatch(r"\d+(\.\d+)*", each):
            joined[-1] += f"=={each}"
        else:
            joined.append(each)
    return joined


def are_one_pin(arguments: Sequence[Sequence[Requirement]]) -> bool:
    """Whether these are bounds on different wheels of NVIDIA's, and so not things to compare."""
    bounds = [Bound.of(each) for argument in arguments for each in argument]
    names = [bound.on for bound in bounds if bound and bound.on != CUDA]
    return len(set(names)) == len(bounds)


def of_requirements(requirements: Sequence[Requirement], python: str | None = None) -> Subject:
    name = " ".join(map(str, requirements))
    bounds = list(filter(None, map(Bound.of, requirements)))
    if len(bounds) < len(requirements):
        return _of_packages(name, requirements, python)
    if not any(bound.on in (CUDA, pins.TOOLKIT, *LIBRARIES) for bound in bounds):
        return Subject(name, notes=("It says nothing of cuSOLVER or cuBLAS.",))
    subject = bounded(name, bounds)
    if {bound.on for bound in bounds} == {"cusolver"} and subject.admitted:
        subject = replace(subject, notes=("Each cuSOLVER is taken with the cuBLAS that it shipped with.",))
    if not subject.admitted and (loose := bounded(name, [replace(b, loose=True) for b in bounds])).admitted:
        return replace(loose, notes=("No wheel has exactly that version, so it is taken as a prefix.",))
    return subject


def _of_packages(name: str, requirements: Sequence[Requirement], python: str | None) -> Subject:
    versions = resolve(requirements, python)
    named = (canonicalize_name(each.name) for each in requirements)
    taken = " and ".join(f"{each} {versions[each]}" for each in named if each in versions)
    return of_resolution(name, versions, f"uv takes {taken}")


def resolve(requirements: Sequence[Requirement], python: str | None) -> Mapping[str, str]:
    """What uv would install on Linux x86-64."""
    asked = " ".join(map(str, requirements))
    try:
        versions = Index("x86_64", Path(), print, python).resolve(map(str, requirements))
    except NotListedError:
        raise InputError(
            f"the package index lacks what {asked} needs. Check the name, or try {_EXAMPLES}."
        ) from None
    if versions is None:
        raise InputError(
            f"no Linux x86-64 wheels meet {asked}. Check the version, and if it has no wheels for this "
            "Python, name another with --python-version."
        )
    return versions


def of_resolution(name: str, versions: Mapping[str, str], how: str) -> Subject:
    bounds = {each: Bound.of(Requirement(each)) for each in versions}
    libraries = {b.on: versions[each] for each, b in bounds.items() if b and b.major and b.on in LIBRARIES}
    if not libraries:
        majors = " or ".join(map(str, pins.table()))
        note = (
            f"{how}, which installs no cuSOLVER or cuBLAS of CUDA {majors}. An extra may, as in jax[cuda12]."
        )
        return Subject(name, notes=(note,))
    subject = of_versions(name, libraries, f"{how}, with")
    return replace(subject, frameworks=_frameworks(versions), package=True)


def of_versions(name: str, libraries: Mapping[str, str], how: str) -> Subject:
    listed = " and ".join(
        f"{label} {libraries[each]}" for each, label in LIBRARIES.items() if each in libraries
    )
    subject = bounded(name, [Bound.exactly(*each) for each in libraries.items()], f"{how} {listed}.")
    only = None if "cusolver" in libraries else routines.of_libraries(libraries)
    return replace(subject, open_ended=False, routines=only)


def of_environment() -> Subject:
    """The libraries that chol would load here."""
    name = "This environment"
    selection, _ = Search().select()
    if selection and all(each.path for each in selection.files):
        versions = {
            each.wanted.name: each.path and provenance.file_version(each.path) for each in selection.files
        }
    else:
        try:
            versions = {each.name: each.version for each in chol.cuda.load().loaded}
        except UnavailableError:
            if selection:
                raise
            return Subject(name, notes=(f"It has no cuSOLVER. Name what to ask about, such as {_EXAMPLES}.",))
    libraries = {each: version for each in BOTH if (version := versions.get(each))}
    if libraries.keys() != BOTH:
        return Subject(
            name, notes=("The versions of its cuSOLVER and cuBLAS cannot be told; see `chol info`.",)
        )
    installed = (each.name for each in importlib.metadata.distributions())
    return replace(of_versions(name, libraries, "It has"), frameworks=_frameworks(filter(None, installed)))


def _frameworks(distributions: Iterable[str]) -> frozenset[str]:
    names = {re.sub(r"-cuda\d+x$", "", canonicalize_name(each)) for each in distributions}
    return frozenset(names.intersection(_FRAMEWORKS))
