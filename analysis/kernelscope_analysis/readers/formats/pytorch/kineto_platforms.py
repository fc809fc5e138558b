"""Interpret what differs in the traces of other devices than NVIDIA's and AMD's, and of PyTorch's newer exporters."""

from collections import Counter
from collections.abc import Iterable

from msgspec import structs

from kernelscope_analysis.platforms import Vendor
from kernelscope_analysis.profile import ABSENT
from kernelscope_analysis.readers.formats.pytorch.kineto_schema import KinetoEvent
from kernelscope_analysis.readers.parsing.chrome import whole_number
from kernelscope_analysis.readers.parsing.markers import COPY_NAMES, copy_direction

MTIA_WORK = "mtia_ccp_events"

_VENDORS: dict[str, Vendor | None] = {"": None, "cuda": None, "hip": None, "xpu": "intel", "mtia": "meta"}


def is_call(category: str) -> bool:
    return category.rpartition("_")[2] in ("runtime", "driver")


def vendor_of(calls: Counter[str]) -> Vendor | None:
    """Return the vendor whose runtime most calls are of, or None for CUDA's categories, which ROCm shares."""
    [(category, _)] = calls.most_common(1) or [("", 0)]
    return _VENDORS.get(category.rpartition("_")[0], "other")


def mtia_category(event: KinetoEvent) -> str:
    """Return the usual category of an event on an MTIA. Those that record or await an event are no work."""
    return "gpu_memcpy" if event.name == "dma_request" else "" if event.name.startswith("event_") else "kernel"


def describe_copies(events: Iterable[KinetoEvent]) -> None:
    """Give the copies whose kind is in their arguments Kineto's names, such as "Memcpy HtoD (Pageable -> Device)"."""
    for event in (each for each in events if each.name in ("Memcpy", "dma_request")):
        args = event.args
        event.name = COPY_NAMES[copy_direction(str(args.copy_kind or args.direction))]
        if args.source_kind:
            event.name += f" ({args.source_kind} -> {args.destination_kind})".title()
        if args.bytes == ABSENT:
            event.args = structs.replace(args, bytes=whole_number(args.size))


def kind_of_copy(name: str) -> tuple[int, int]:
    """Return a copy's direction, and whether it is pageable. Intel writes H for pinned memory, and M for the rest."""
    ends = name[7:11].strip()
    is_intel = len(ends) == 3 and ends[1] == "2"
    is_pageable, is_pinned = "Pageable" in name or (is_intel and "M" in ends), "Pinned" in name
    direction = copy_direction(ends.replace("M", "H")) if "A" not in ends else ABSENT
    return direction, 1 if is_pageable else 0 if is_pinned or (is_intel and "H" in ends) else ABSENT
