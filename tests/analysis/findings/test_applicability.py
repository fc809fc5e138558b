"""A fix is offered only where it can be applied."""

import itertools
from contextlib import ExitStack

import pytest

from tests.analysis.machine import H100, Machine
from tests.analysis.recorded import finding


def operator(machine, name, *dims, kernel="at::native::elementwise_kernel", us=2, dtype="float", **args):
    with machine.range(f"aten::{name}", "cpu_op", **{"Input Dims": dims, "Input type": [dtype] * len(dims)}, **args):
        machine.work(20)
        machine.launch(kernel, us)


def layers(machine, count=40, rows=64, us=2):
    for _ in range(count):
        operator(machine, "mm", [rows, 64], [64, 64], kernel="gemm", us=us, dtype="c10::Half")


def read_back(machine, *operators, dtype="float", size=4):
    with ExitStack() as stack:
        for name in operators:
            stack.enter_context(machine.range(f"aten::{name}", "cpu_op", **{"Input Dims": [[]], "Input type": [dtype]}))
        machine.launch("Memcpy DtoH (Device -> Pinned)", 1, bytes=size)
        machine.events[-1]["cat"], machine.events[-2]["name"] = "gpu_memcpy", "cudaMemcpyAsync"
        machine.sync()


ITEM = ("item", "_local_scalar_dense")


def action(machine):
    read_back(machine, "copy_", size=512)
    machine.launch("Memcpy HtoD (Pinned -> Device)", 1, bytes=512)
    machine.events[-1]["cat"], machine.events[-2]["name"] = "gpu_memcpy", "cudaMemcpyAsync"


@pytest.mark.parametrize(
    ("sync", "is_needed"),
    [
        (lambda m: read_back(m, *ITEM), False),
        (lambda m: (operator(m, "isnan", [64]), read_back(m, "is_nonzero", *ITEM, dtype="bool")), False),
        (lambda m: read_back(m, "index_put_", "nonzero"), False),
        (lambda m: read_back(m, "is_nonzero", *ITEM, dtype="bool"), True),
        (lambda m: read_back(m, *ITEM, dtype="long int"), True),
        (lambda m: read_back(m, "nonzero"), True),
        (action, True),
        (lambda m: read_back(m, "_coalesce", *ITEM), True),
    ],
    ids=["logging", "NaN check", "masked assignment", "branch", "index", "size", "action", "operator"],
)
def test_a_sync_that_the_algorithm_needs_stays_and_ends_the_graph(tmp_path, sync, is_needed):
    def step(machine):
        layers(machine, 60)
        operator(machine, "mm", [64, 64], [64, 64], kernel="gemm", us=500, dtype="c10::Half")
        sync(machine)
        layers(machine)

    report = Machine().run(step).analyze(tmp_path).report
    graphs = finding(report, "launch_overhead")
    assert (finding(report, "host_sync") is None, graphs.scope is not None) == (is_needed, is_needed)
    assert graphs.needs == ([] if is_needed else ["host_sync"])


def test_only_the_module_before_a_data_dependent_shape_is_priced(tmp_path):
    def step(machine):
        with machine.range("nn.Module: Detector_0", "python_function"):
            with machine.range("nn.Module: Backbone_0", "python_function"):
                layers(machine, 100)
            read_back(machine, "nonzero")
            layers(machine, 100)

    graphs = finding(Machine().run(step).analyze(tmp_path).report, "launch_overhead")
    assert (graphs.scope, 1.3 < graphs.speedup < 2) == ("the module Backbone", True)


def test_a_branch_before_the_model_leaves_the_whole_step_to_capture(tmp_path):
    def step(machine):
        operator(machine, "all", [64])
        read_back(machine, "is_nonzero", *ITEM, dtype="bool")
        layers(machine, 200)

    graphs = finding(Machine().run(step).analyze(tmp_path).report, "launch_overhead")
    assert (graphs.scope, "Keep that out of the captured part" in graphs.evidence[-1]) == (None, True)


def test_changing_shapes_must_be_padded_and_the_padding_is_priced(tmp_path):
    def gain(sizes):
        lengths = itertools.cycle(sizes)
        machine = Machine().run(lambda m: layers(m, rows=64 * (size := next(lengths)), us=size), count=9)
        return finding(machine.analyze(tmp_path).report, "launch_overhead")

    varying, largest = gain([1, 5]), gain([5])
    assert (varying.scope, largest.scope) == ("each step, once it is padded to one shape", None)
    assert varying.speedup == pytest.approx(largest.speedup, rel=0.1)


def checkpointed(machine):
    def forward(number):
        for name in ("relu", "tanh", "exp"):
            operator(machine, name, [2**27], us=500, **{"Sequence number": number})

    forward(1)
    with machine.range("autograd::engine::evaluate_function: ExpBackward0", "cpu_op", **{"Sequence number": 1}):
        forward(0)
        operator(machine, "mul", [2**27], [2**27], us=1500)


@pytest.mark.parametrize(("free_gb", "speedup", "is_scoped"), [(10, 1.5, False), (0.4, 1.2, True), (0, None, None)])
def test_recomputation_goes_only_as_far_as_memory_allows(tmp_path, free_gb, speedup, is_scoped):
    machine = Machine(device=H100 | {"totalGlobalMem": 80 * 10**9}).run(checkpointed)
    memory = {"Device Type": 1, "Device Id": 0, "Total Allocated": int((72 - free_gb) * 1e9), "Total Reserved": 0}
    machine.events.append({"ph": "i", "name": "[memory]", "ts": 2000, "args": memory})
    found = finding(machine.analyze(tmp_path).report, "recomputation")
    assert (found and (found.speedup, bool(found.scope))) == (speedup and (pytest.approx(speedup, rel=0.02), is_scoped))


def store_gradient(machine, *dims):
    with machine.range("torch::autograd::AccumulateGrad", "cpu_op", **{"Input Dims": [dims], "Input type": ["float"]}):
        machine.work(1)


def test_only_the_tables_share_of_the_update_goes_and_not_that_of_a_tied_one(tmp_path):
    def gain(lookups, is_tied=False):
        def step(machine):
            operator(machine, "mm", [512, 64], [64, 10**6 if is_tied else 64], kernel="gemm", us=100, dtype="c10::Half")
            dims, values = [[512, 64], [512], []], {"Concrete Inputs": ["", "", "1000000"]}
            for _ in range(lookups):
                operator(machine, "embedding_dense_backward", *dims, kernel="embedding_backward", us=10, **values)
            store_gradient(machine, 10**6, 64)
            store_gradient(machine, 8000, 8000)
            with machine.range("Optimizer.step#Adam.step"):
                machine.launch("multi_tensor_apply_kernel", 5000)

        found = finding(Machine().run(step).analyze(tmp_path).report, "dense_embedding_gradients")
        return found and found.speedup

    assert (gain(1), gain(3), gain(1, is_tied=True)) == (
        pytest.approx(1.9, rel=0.05),
        pytest.approx(1.9, rel=0.05),
        None,
    )


@pytest.mark.parametrize("other", [None, "gemm", "layer_norm"])
def test_a_cell_with_attention_or_a_norm_is_no_library_layer(tmp_path, other):
    def step(machine):
        for _ in range(20):
            operator(machine, "mm", [32, 128], [128, 512], kernel="gemm")
            operator(machine, "sigmoid", [32, 128])
            operator(machine, "tanh", [32, 128])
            if other:
                operator(machine, "bmm", [32, 1, 128], [32, 128, 50], kernel=other)

    found = finding(Machine().run(step).analyze(tmp_path).report, "cell_loop")
    assert (found and found.fix) == (None if other else "`nn.LSTM`")


def test_a_library_that_takes_long_to_choose_a_kernel_is_not_the_programs_host_work(tmp_path):
    def step(machine):
        with machine.range("aten::mm", "cpu_op"):
            machine.work(5000)
            machine.launch("gemm", 2000)

    assert finding(Machine().run(step).analyze(tmp_path).report, "host_work") is None


def backward(machine):
    with machine.range("MmBackward0", "cpu_op"):
        layers(machine)


def update(machine):
    with machine.range("Optimizer.step#Adam.step"):
        machine.launch("multi_tensor_apply_kernel", 5)


def test_a_sync_before_the_update_must_go_before_the_step_is_captured(tmp_path):
    machine = Machine().run(lambda m: (layers(m), backward(m), read_back(m, *ITEM), update(m)))
    assert finding(machine.analyze(tmp_path).report, "launch_overhead").needs == ["host_sync"]


def test_an_action_that_ends_the_step_is_needed_by_the_next(tmp_path):
    def step(machine):
        machine.launch("Memcpy HtoD (Pinned -> Device)", 1, bytes=512)
        machine.events[-1]["cat"], machine.events[-2]["name"] = "gpu_memcpy", "cudaMemcpyAsync"
        layers(machine, us=30)
        read_back(machine, "copy_", size=512)
        machine.work(900)

    assert finding(Machine().run(step).analyze(tmp_path).report, "host_sync") is None


def test_a_step_that_skips_some_work_has_the_same_shapes(tmp_path):
    numbers = itertools.count()
    machine = Machine().run(lambda m: (layers(m), layers(m, 40 * (next(numbers) % 2), rows=32)), count=9)
    assert finding(machine.analyze(tmp_path).report, "launch_overhead").scope is None


@pytest.mark.parametrize("perturbs", [False, True])
def test_two_passes_with_a_change_to_the_weights_between_them_are_no_micro_batches(tmp_path, perturbs):
    def step(machine):
        for _ in range(2):
            layers(machine, rows=32)
            backward(machine)
            store_gradient(machine, 64, 64)
            operator(machine, "add_", [64, 64] if perturbs else [32, 64])
        update(machine)

    assert (finding(Machine().run(step).analyze(tmp_path).report, "small_microbatches") is None) == perturbs


@pytest.mark.parametrize(("streams", "is_found"), [(1, True), (4, False)])
def test_gemms_that_share_the_gpu_are_not_below_their_roofline(tmp_path, streams, is_found):
    def step(machine):
        for stream in range(streams):
            shapes = {"Input Dims": [[4096, 4096]] * 2, "Input type": ["c10::BFloat16"] * 2}
            with machine.range("aten::mm", "cpu_op", **shapes):
                machine.launch("gemm", 800, stream=stream)
        machine.sync()

    assert (finding(Machine().run(step).analyze(tmp_path).report, "below_roofline") is not None) == is_found


@pytest.mark.parametrize(("sides", "is_found"), [([64, 64], True), ([4096], False)])
def test_channels_last_is_not_offered_for_one_dimension(tmp_path, sides, is_found):
    def step(machine):
        operator(machine, "_convolution", [8, 64, *sides], [64, 64, *[3] * len(sides)], kernel="nchwToNhwc", us=500)
        machine.launch("fprop", 500)

    assert (finding(Machine().run(step).analyze(tmp_path).report, "memory_layout") is not None) == is_found


@pytest.mark.parametrize(("appends", "is_found"), [(2, True), (1, False)])
def test_a_growing_prompt_is_no_kv_cache(tmp_path, appends, is_found):
    def step(machine):
        for length in range(10, 16):
            for _ in range(3):
                for _ in range(appends):
                    operator(machine, "cat", [[4, length, 64], [4, 1, 64]], [], **{"Concrete Inputs": ["", "1"]})
                machine.launch("flash_attention", 2)
                for _ in range(30):
                    machine.launch("elementwise", 1)
                with machine.range(
                    "aten::mm", "cpu_op", **{"Input Dims": [[4, 64], [64, 64]], "Input type": ["float"] * 2}
                ):
                    machine.launch("gemm", 2)
            machine.launch("ArgMaxOps", 2, grid=[4, 1, 1])

    assert (finding(Machine().run(step).analyze(tmp_path).report, "dynamic_cache") is not None) == is_found
