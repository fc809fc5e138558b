"""Give the fixes for programs in JAX and TensorFlow. A rule without an entry does not hold for them."""

from typing import Any

_PREFETCH = "Prepare each batch and upload it while the step before it runs."
_LATER = "Each read of a result empties the GPU's queue. Keep values on the GPU, and read them rarely or a step later."

# By framework and cause, the fields of a proposal that are replaced.
REMEDIES: dict[str, dict[str, dict[str, Any]]] = {
    "JAX": {
        "host_work": {},
        "straggler": {},
        "input_stall": {
            "fix": "Prefetching the batches",
            "advice": _PREFETCH,
            "code": "pool = ThreadPoolExecutor(1)  # once\n"
            "upcoming = pool.submit(lambda: jax.device_put(next(batches)))\n"
            "state = step(state, batch)\nbatch = upcoming.result()",
        },
        "host_sync": {
            "advice": _LATER,
            "code": "state, loss = step(state, batch)  # no float(loss) or block_until_ready here\n"
            "if number % 100 == 0:\n    print(loss)",
        },
        "launch_overhead": {
            "fix": "Compiling the whole step",
            "advice": "Put the whole step into one compiled function. XLA then launches its kernels as CUDA graphs.",
            "code": "step = jax.jit(step, donate_argnums=0)  # once; step(state, batch) returns the new state",
        },
        "exposed_communication": {
            "code": "# Before importing jax:\n"
            'os.environ["XLA_FLAGS"] = "--xla_gpu_enable_latency_hiding_scheduler=true"'
        },
    },
    "TensorFlow": {
        "host_work": {},
        "straggler": {},
        "input_stall": {
            "fix": "Prefetching the batches",
            "advice": _PREFETCH,
            "code": "dataset = dataset.map(prepare, num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)",
        },
        "launch_overhead": {
            "fix": "Compiling the whole step",
            "advice": "Compile the step with XLA, which fuses its kernels and launches them as CUDA graphs.",
            "code": "step = tf.function(step, jit_compile=True)  # in Keras: model.compile(..., jit_compile=True)",
        },
    },
}
