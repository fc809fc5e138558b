"""Toy machines that wait for each other in their collectives. Like Machine, this shares no code with the replay."""

from collections import Counter, defaultdict

from kernelscope_analysis import analyze
from tests.analysis.machine import GAP_US, LATENCY_US, Machine

COMPUTE, COMMUNICATION = 7, 20  # streams


class Rank(Machine):
    """A step is a generator: it uses `yield from` on each call that meets other ranks."""

    def __init__(self, rank, size, arrivals):
        super().__init__(distributedInfo={"rank": rank, "world_size": size})
        self.rank, self.size, self.step = rank, size, 0
        self._arrivals, self._counts = arrivals, Counter()

    def collective(self, name, us, elements=1000, members=None, description="default_pg", blocks=True, dtype="Float"):
        members = list(members or range(self.size))
        args = self._describe(name, elements, members, description) | {"dtype": dtype}
        yield from self.meet(f"ncclDevKernel_{name}", us, [(tuple(members), len(members))], blocks, **args)

    def exchange(self, us, send=None, receive=None):
        """As in PyTorch, a send and a receive share one kernel, and only the host's records describe them."""
        pairs = []
        for name, key, peer in (("send", "Dst Rank", send), ("recv", "Src Rank", receive)):
            if peer is not None:
                args = self._describe(name, 1000, list(range(self.size)), "default_pg") | {key: peer}
                with self.range("record_param_comms", "cpu_op", **args):
                    pairs.append((("to", self.rank, peer) if name == "send" else ("to", peer, self.rank), 2))
        yield from self.meet("ncclDevKernel_SendRecv", us, pairs, blocks=True)

    def _describe(self, name, elements, members, description):
        return {
            "Collective name": name,
            "In msg nelems": elements,
            "dtype": "Float",
            "Group size": len(members),
            "Process Group Name": str(members[0]),
            "Process Group Ranks": str(members),
            "Process Group Description": description,
        }

    def meet(self, kernel, us, channels, blocks, **args):
        self.wait_stream(COMMUNICATION, COMPUTE)
        start = max(self.now + LATENCY_US, self.free[COMMUNICATION] + GAP_US)
        meetings = [(self._arrivals[channel, self._counts[channel]], size) for channel, size in channels]
        self._counts.update(channel for channel, _ in channels)
        for starts, _ in meetings:
            starts.append(start)
        while any(len(starts) < size for starts, size in meetings):
            yield True
        self.launch(kernel, max(max(starts) for starts, _ in meetings) - start + us, COMMUNICATION, **args)
        if blocks:
            self.wait_stream(COMPUTE, COMMUNICATION)

    def _run(self, step, count):
        for self.step in range(count):
            with self.range(f"ProfilerStep#{self.step}"):
                yield from step(self)
            self.step_ends.append(max(self.free.values()))
        self.sync()


class Cluster:
    def __init__(self, size, step, count=5):
        arrivals = defaultdict(list)
        self.ranks = [Rank(rank, size, arrivals) for rank in range(size)]
        running = [rank._run(step, count) for rank in self.ranks]
        while running:
            running = [rank for rank in running if next(rank, False)]

    @property
    def period_ms(self):
        ends = self.ranks[0].step_ends
        return (ends[-1] - ends[0]) / (len(ends) - 1) / 1000

    def save(self, folder, only=None):
        folder.mkdir(exist_ok=True)
        for rank in self.ranks:
            if only is None or rank.rank in only:
                rank.save(folder / f"rank{rank.rank}.json")
        return folder

    def analyze(self, folder, only=None):
        return analyze(self.save(folder, only))


def gemm(rank, us, rows=1024, name="gemm"):
    """Its size leaves no doubt that it runs at the roofline."""
    shapes = {"Input Dims": [[rows, 65536], [65536, 65536]], "Input type": ["c10::BFloat16"] * 2}
    with rank.range("aten::mm", "cpu_op", **shapes):
        rank.launch(name, us)


def backward(rank):
    return rank.range("autograd::engine::evaluate_function: MmBackward0", "cpu_op")


def gradient_hook(rank):
    return rank.range("autograd::engine::evaluate_function: torch::autograd::AccumulateGrad", "cpu_op")


def update(rank):
    rank.wait_stream(COMPUTE, COMMUNICATION)
    with rank.range("Optimizer.step#SGD.step"), rank.range("aten::_fused_sgd_", "cpu_op"):
        rank.launch("fused_sgd", 100)


def one_forward_one_backward(stage_us, micro_batches):
    """Return the step of a 1F1B pipeline, as Megatron schedules it. A stage takes `stage_us` forward for the batch."""

    def step(rank):
        before, after = rank.rank - 1 if rank.rank else None, rank.rank + 1 if rank.rank < rank.size - 1 else None
        us, warm_up = stage_us[rank.rank] / micro_batches, rank.size - rank.rank - 1

        def exchange(send=None, receive=None):
            if (send, receive) != (None, None):
                yield from rank.exchange(20, send, receive)

        def run_backward():
            with backward(rank):
                gemm(rank, 2 * us)

        for _ in range(warm_up):
            yield from exchange(receive=before)
            gemm(rank, us)
            yield from exchange(send=after)
        yield from exchange(receive=before)
        for left in reversed(range(micro_batches - warm_up)):
            gemm(rank, us)
            yield from exchange(send=after, receive=after)
            run_backward()
            yield from exchange(send=before, receive=before if left else None)
        for _ in range(warm_up):
            yield from exchange(receive=after)
            run_backward()
            yield from exchange(send=before)
        update(rank)

    return step
