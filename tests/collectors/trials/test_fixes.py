import pytest

from kernelscope.trials.fixes import load
from kernelscope.trials.registry import EVERY_FIX, FIXES, fix_for, in_order
from kernelscope_analysis.kinds import KINDS
from tests.collectors.trials.models import fault, operators, runner, write

CONVOLUTIONS = {
    "init": """
        self.body = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3))
        self.head = nn.Sequential(nn.Linear(128, 13), nn.Dropout(0.3), nn.Linear(13, 50, bias=False), nn.LayerNorm(50))
    """,
    "forward": "y = self.body(x)\nreturn {'logits': self.head(y.view(len(y), -1)), 'features': y}",
    "inputs": "torch.randn(8, 3, 8, 8)",
}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("fix", ["pad_linear", "channels_last", "bf16_autocast", "fused_optimizer"])
def test_a_fix_keeps_the_results(tmp_path, fix, training):
    assert fault(write(tmp_path, **CONVOLUTIONS), [fix], training) is None


def test_fixes_compose_and_each_takes_effect(tmp_path):
    path, fixes = (
        write(tmp_path, **CONVOLUTIONS),
        in_order(["bf16_autocast", "fused_optimizer", "channels_last", "pad_linear"]),
    )
    fixed, _ = runner(path, fixes, training=True)
    ran, outputs = operators(fixed._step, fixed._inputs), fixed._step.run(*fixed._inputs)

    assert fault(path, fixes, training=True) is None
    assert [shapes[1] for name, shapes, _ in ran if name == "aten::linear"][-1] == [56, 16]
    assert "aten::_fused_adamw_" in [name for name, _, _ in ran]
    assert outputs[1].stride(1) == 1
    assert all(output.element_size() == 4 and output.equal(output.bfloat16().float()) for output in outputs)


@pytest.mark.parametrize(
    ("fix", "reason"),
    [
        ("pad_linear", "multiple of 8"),
        ("channels_last", "no 2-D or 3-D convolution"),
        ("bf16_autocast", "no float32"),
        ("fused_attention", "no hand-written softmax"),
    ],
)
def test_a_fix_with_nothing_to_change_says_so(tmp_path, fix, reason):
    path = write(
        tmp_path, "return self.layer(x)", "self.layer = nn.Linear(16, 8).double()", "torch.randn(4, 16).double()"
    )
    assert reason in runner(path, [fix])[1]


def test_tf32_knows_the_newer_switches(monkeypatch):
    import torch

    from kernelscope.trials.fixes import NotApplicable, tf32

    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        with pytest.raises(NotApplicable, match="on already"):
            tf32.for_model(torch.nn.Linear(2, 2), None)
    finally:
        matmul.fp32_precision = before


def test_every_fix_has_its_module_and_a_known_kind():
    for name, fix in EVERY_FIX.items():
        assert {"for_model", "for_optimizer", "for_loader"} & vars(load(name)).keys()
        assert fix.kernel_kind in (None, *KINDS)
        assert all(fix_for(cause) in FIXES.values() for cause in fix.causes)


def test_a_copy_of_a_model_shares_what_was_pinned_even_if_it_also_uploads_new_tensors(monkeypatch):
    import torch

    from kernelscope.trials.fixes import NotApplicable, pinned_memory

    def note_as_upload(uploads, function, types, args=(), kwargs=None):
        storage = (result := function(*args, **(kwargs or {}))).untyped_storage()
        uploads.sources[storage.data_ptr()] = storage
        return result

    monkeypatch.setattr(pinned_memory.Uploads, "__torch_function__", note_as_upload)
    with pytest.raises(NotApplicable, match="made anew"):
        pinned_memory.pin_uploads(torch.nn.ReLU(), [torch.ones(4)])
    monkeypatch.setattr(pinned_memory, "PINNED", [first := object()])
    pinned_memory.pin_uploads(torch.nn.ReLU(), [torch.ones(4)])
    assert [first] == pinned_memory.PINNED


def test_a_loader_is_pinned_only_if_it_has_workers_or_gets_them_for_a_gpu(monkeypatch):
    import torch
    from torch.utils.data import DataLoader

    from kernelscope.trials.fixes import NotApplicable, loader_workers, pinned_memory

    assert pinned_memory.for_loader(DataLoader([0], num_workers=1), 0) == {"pin_memory": True}
    with pytest.raises(NotApplicable, match="no workers"):
        pinned_memory.for_loader(DataLoader([0]), 0)
    for uses_gpu in (False, True):
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda answer=uses_gpu: answer)
        assert loader_workers.for_loader(DataLoader([0]), 0).get("pin_memory", False) == uses_gpu
