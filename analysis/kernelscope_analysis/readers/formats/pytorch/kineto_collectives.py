"""Read what PyTorch records of each collective, on the host and on its kernel, and tie it to the launch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelscope_analysis.dtypes import dtype_of
from kernelscope_analysis.metrics.nesting import where_text
from kernelscope_analysis.profile import ABSENT, Calls, Collectives, Ints, Profile
from kernelscope_analysis.readers.formats.pytorch.kineto_schema import DistributedArgs
from kernelscope_analysis.readers.parsing.columns import TableBuilder, integers, rows_of

RECORD = "record_param_comms"
_WITHOUT_KERNEL = ("wait", "init")


def _size_of(args: DistributedArgs) -> int:
    dtype = dtype_of(args.dtype)
    return min(max(args.in_elements, args.out_elements) * dtype.size, 2**62) if dtype else ABSENT


class Records:
    def __init__(self, profile: Profile) -> None:
        self._profile, self._table, self._times = profile, TableBuilder(Collectives), TableBuilder(Calls)

    def add(self, events: Sequence[Any], times: dict[str, Ints]) -> None:
        """Add those of the host's ranges, or of the kernels, that describe a collective."""
        chosen = [at for at, e in enumerate(events) if e.args.collective and e.args.collective not in _WITHOUT_KERNEL]
        if not chosen:
            return
        args, strings = [events[at].args for at in chosen], self._profile.strings

        def texts(field: str) -> list[int]:
            return [strings.code(str(text)) if (text := getattr(a, field)) != "" else ABSENT for a in args]

        self._times.add(**{name: column[chosen] for name, column in times.items()})
        self._table.add(
            call=[ABSENT if events[at].name == RECORD else events[at].args.correlation for at in chosen],
            name=texts("collective"),
            bytes=[_size_of(a) for a in args],
            dtype=texts("dtype"),
            group=texts("group"),
            members=texts("members"),
            description=texts("description"),
            group_size=[a.group_size for a in args],
            sequence=[a.group_sequence for a in args],
            peer=[max(a.destination, a.source) for a in args],
        )

    def add_kernels(self, events: Sequence[Any], times: dict[str, Ints], sizes: Ints) -> dict[str, Ints]:
        """Add the kernels that describe a collective, and return the columns of GpuWork that this fills."""
        self.add(events, times)
        args, code = [e.args for e in events], self._profile.strings.code
        return {
            "bytes": integers(
                [_size_of(a) if a.collective else size for a, size in zip(args, sizes.tolist(), strict=True)]
            ),
            "collective": integers([code(a.collective) if a.collective else ABSENT for a in args]),
            "group_size": integers([a.group_size for a in args]),
        }

    def finish(self, call_ids: Ints) -> Collectives:
        """Return the table. The profile's calls and GPU work must still have their ids and recorded times."""
        profile, table = self._profile, self._table.build()
        if not len(table):
            return table
        on_host, on_kernels = table.take(table.call == ABSENT), table.take(table.call != ABSENT)
        times = self._times.build().take(table.call == ABSENT)
        launches = rows_of(profile.gpu.call[where_text(profile.strings, profile.gpu.name, _is_nccl)], call_ids)
        launches, called_ns = launches[launches != ABSENT], profile.calls.start_ns
        launches = launches[np.argsort(called_ns[launches], kind="stable")]
        called = np.r_[called_ns[launches], 2**63 - 1]
        following = np.searchsorted(called, times.start_ns)
        # A batch of sends and receives is launched as one kernel, after the last of its records has ended.
        is_own = (called[following] <= times.end_ns) | (on_host.peer != ABSENT)
        on_host.call = np.where(is_own, np.r_[launches, ABSENT][following], ABSENT)
        on_kernels.call = rows_of(on_kernels.call, call_ids)
        is_batch = np.isin(on_host.call, on_host.call[on_host.peer != ABSENT])
        on_host = on_host.take(~is_batch | (on_host.peer != ABSENT))
        table = Collectives.concatenate([on_host, on_kernels.take(~np.isin(on_kernels.call, on_host.call))])
        rows = np.flatnonzero(table.call != ABSENT)
        return table.take(rows[np.argsort(called_ns[table.call[rows]], kind="stable")])


def _is_nccl(kernel: str) -> bool:
    return "ccl" in kernel.lower()
