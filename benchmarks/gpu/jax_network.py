"""Record a few training steps of a small network in JAX, as an XPlane file and its JSON.

Usage: jax_network.py FOLDER. tests/recordings/formats holds the second recording, of an H100.
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

WIDTH, BATCH, STEPS = 4096, 2048, 5


def loss(weights, batch):
    hidden = batch.astype(jnp.bfloat16)
    for index, weight in enumerate(weights):
        with jax.named_scope(f"layer{index}"):
            hidden = jax.nn.gelu(hidden @ weight)
    return jnp.mean(hidden.astype(jnp.float32) ** 2)


@jax.jit
def train(weights, batch):
    value, gradients = jax.value_and_grad(loss)(weights, batch)
    return [weight - 0.01 * gradient for weight, gradient in zip(weights, gradients, strict=True)], value


def run(weights, batch):
    for step in range(STEPS):
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            weights, value = train(weights, batch)
            float(value)


weights = [jnp.full((WIDTH, WIDTH), 1 / WIDTH, jnp.bfloat16) for _ in range(3)]
batch = jnp.asarray(np.ones((BATCH, WIDTH), np.float32))
run(weights, batch)
start = time.perf_counter()
run(weights, batch)
print("step_ms", (time.perf_counter() - start) * 1e3 / STEPS, jax.__version__, jax.devices()[0].device_kind)
options = jax.profiler.ProfileOptions()
options.python_tracer_level, options.enable_hlo_proto = 0, False
with jax.profiler.trace(sys.argv[1] + "/small", profiler_options=options):
    run(weights, batch)
with jax.profiler.trace(sys.argv[1] + "/default", create_perfetto_trace=True):
    run(weights, np.ones((BATCH, WIDTH), np.float32))
