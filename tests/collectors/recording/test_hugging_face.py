"""These tests record a real Hugging Face model."""

import pytest

import kernelscope
from kernelscope_analysis import analyze

pytestmark = pytest.mark.slow


@pytest.fixture
def model(device):
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(
        vocab_size=512, hidden_size=128, intermediate_size=256, num_hidden_layers=2, num_attention_heads=4
    )
    return transformers.LlamaForCausalLM(config).to(device)


@pytest.fixture
def examples():
    import torch

    return [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(512, (160, 32))]


def check(path, device):
    report = analyze(path).report
    assert (report.step.count, report.step.real_is_measured) == (5, True)
    assert report.hardware.is_cpu == (device == "cpu")
    assert "Transformers" in report.environment
    assert any("LlamaMLP › Linear" in spot.name for spot in report.groups["module"])
    if device == "cuda":
        assert {"GPU", "Driver", "PyTorch"} <= report.environment.keys()
        assert report.hardware.health.readings
        assert report.step.bound == "host"  # a model this small cannot fill a GPU


def test_a_training_loop(model, examples, device, tmp_path):
    import torch

    optimizer, loader = torch.optim.AdamW(model.parameters()), torch.utils.data.DataLoader(examples, batch_size=4)
    for batch in kernelscope.profile(loader, output=tmp_path / "run.zip", device=device):
        model(**{key: tensor.to(device) for key, tensor in batch.items()}).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    check(tmp_path / "run.zip", device)


def test_the_trainer(model, examples, device, tmp_path):
    pytest.importorskip("accelerate")
    from transformers import Trainer, TrainingArguments

    arguments = TrainingArguments(
        tmp_path, per_device_train_batch_size=2, gradient_accumulation_steps=2, max_steps=20, use_cpu=device == "cpu"
    )
    callback = kernelscope.profile(output=tmp_path / "run.zip", device=device).trainer_callback()
    Trainer(model, arguments, train_dataset=examples, callbacks=[callback]).train()
    check(tmp_path / "run.zip", device)
