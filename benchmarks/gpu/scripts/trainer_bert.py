"""A fine-tune of a four-layer BERT with Hugging Face's Trainer, on random sentences."""

import argparse
import time

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainerCallback, TrainingArguments

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=5000)
parser.add_argument("--tiny", action="store_true")
args = parser.parse_args()
layers, width, length, batch = (1, 64, 16, 4) if args.tiny else (4, 512, 128, 16)


class Log(TrainerCallback):
    def on_log(self, arguments, state, control, logs, **others):
        if "loss" in logs:
            print(f"step {state.global_step} loss {logs['loss']:.4f} clock {time.perf_counter():.6f}")


config = BertConfig(
    num_hidden_layers=layers,
    hidden_size=width,
    num_attention_heads=width // 64,
    intermediate_size=4 * width,
    problem_type="single_label_classification",
)
model = BertForSequenceClassification(config)
sentences = [{"input_ids": tokens, "labels": int(tokens[0]) % 2} for tokens in torch.randint(30_000, (20_000, length))]
arguments = TrainingArguments(
    "bert", per_device_train_batch_size=batch, max_steps=args.steps, logging_steps=20, disable_tqdm=True
)
trainer = Trainer(model, arguments, train_dataset=sentences, callbacks=[Log()])
trainer.train()
trainer.save_model()
