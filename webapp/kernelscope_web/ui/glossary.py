"""Pages explain these terms where they appear. docs/ has the full definitions."""

TERMS = {
    "real_step": "The time of one step without the profiler, which slows the host down. Every gain is of this time.",
    "profiled_step": "The time of one steady step as the trace recorded it, the profiler's overhead included.",
    "bound": "Host-bound: the GPU waits for the CPU to launch work, so faster kernels change little. "
    "GPU-bound: the GPU always has work, so its kernels set the step time. Communication-bound: it waits for "
    "collectives. Unknown: the trace lacks too much to tell.",
    "step_kind": "A prefill step reads prompts, a decode step gives each running request its next token, and a mixed "
    "step does both.",
    "tpot": "The time between two tokens of one request, without the profiler. It includes waits for other requests' "
    "prefills.",
    "ttft": "The time of a step that holds a prompt. A trace does not show how long the request was queued, nor which "
    "earlier steps held chunks of its prompt.",
    "decode_limit": "A decode step must read the weights and the KV cache. This is the time of those reads at the "
    "attainable bandwidth, as a share of the real step.",
    "plan": "The fixes that are worth making, in order. Each is replayed together with those before it.",
    "phase": "GPU work counts for the phase that launched it. Recomputation is forward work that activation "
    "checkpointing runs again. Your own ranges overlap the phases.",
    "host_time": "The time that the host takes to launch this work, without its waits for the GPU.",
    "module_tree": "Each module with all that it calls, forward and backward. Modules of one class under one parent "
    "are folded into one row.",
    "mfu": "Model FLOPs utilisation: the time that the step's GEMMs, convolutions and attention would take at the "
    "datasheet's peak, as a share of the real step.",
    "replay_error": "A few steps replayed with no change, from their recorded queues, against the mean recorded step. "
    "It is near 0% unless those steps are untypical or a dependency was misread. So it checks consistency, and does "
    "not measure how accurate the predictions are.",
    "critical_path": "The chain of work that sets the step's length. Only work on it can make the step faster.",
    "speedup": "The real step's time now, divided by its time with this one fix; with no timeline, the time of "
    "all kernels. Gains of several fixes do not add up.",
    "operator": "The framework operator that launched the kernel, with the shapes of its inputs.",
    "calls": "Launches in one steady step, or in the whole input where it has no steps.",
    "time": "GPU time in one steady step, or in the whole input where it has no steps.",
    "share": "The share of all kernel time: in one steady step, or in the whole input where it has no steps.",
    "step_share": "The kernel's time as a share of the real step's wall time.",
    "of_roof": "The rate reached, against the best that a tuned kernel reaches at the same FLOPs per byte on this "
    "GPU. It can pass 100%: short bursts run at a higher clock than the sustained ceiling, and small tensors stay in "
    "cache.",
    "gain_at_roof": "How much faster the whole step gets if this kernel ran at its roofline, predicted by replay.",
    "gain_if_free": "How much faster the whole step gets if this kernel took no time. No tuning of it can give more.",
    "intensity": "Floating-point operations per byte that must move to or from GPU memory.",
    "attainable": "What a well-tuned kernel really reaches, which is less than the datasheet's peak.",
    "tklqt": "Total kernel launch and queuing time: the sum, over kernels, of the time from the launch call to the "
    "kernel's start. It stays flat while the host is the limit, and soars once the GPU is.",
    "launch_delay": "The part of TKLQT when nothing was ahead of the kernel in its stream: the price of launching.",
    "queue_wait": "The part of TKLQT spent behind earlier GPU work. It is a sign of a busy GPU, and not a loss.",
    "queue_depth": "Work that has been launched and has not started. Near zero, the GPU is waiting for the host.",
    "grid": "Thread blocks in the launch, in x, y and z.",
    "block": "Threads per block, in x, y and z.",
    "kernel_speedup": "This kernel's time now, divided by its time with this one fix. Its next limit bounds the gain.",
    "bottleneck": "Compute or bandwidth bound: that side of the GPU is the busy one. Balanced: both are. Latency "
    "bound: neither is, and the kernel mostly waits.",
    "unit_load": "How busy each unit of the GPU is, by its busiest part. Busy is not always useful: a cause can "
    "keep a unit busy with waste.",
    "stalls": "What warps (on AMD, wavefronts), the groups of threads that run together, spend their time on. A "
    "stall is a symptom, and only costs time where no other warp is ready.",
    "occupancy": "The warps that a processor (SM or CU) held on average, as a share of the most that it can. More "
    "warps hide more waiting.",
    "theoretical_occupancy": "The highest occupancy that the kernel's registers, shared memory and block size allow.",
    "occupancy_limiter": "The resource that runs out first, and keeps more blocks off a processor.",
    "waves": "The grid size, divided by the blocks that the whole GPU holds at once. Below 1, some SMs are idle.",
    "measured_roofline": "Counted FLOPs against the bytes counted at each level of memory. The level whose point is "
    "nearest to its own roofline is the tightest limit.",
    "of_peak": "This level's traffic, against its peak bandwidth. A cache can be busy with requests while it moves far "
    "fewer bytes than it could.",
    "samples": "The profiler samples where each warp is. A line that waits for a load is often the one after it.",
    "allocated": "Memory that live tensors hold, as PyTorch's allocator counts it.",
    "usable": "The most that PyTorch can reserve: the GPU's memory less its context and other processes, or a cap.",
    "largest_batch": "90% of the batch that would fill the usable memory. Free blocks between tensors take the rest.",
    "pinned_segment": "A segment goes back to the driver only when all of its blocks are free.",
    "memory_parameters": "The model's weights.",
    "memory_gradients": "The weights' gradients, from the backward pass until they are cleared.",
    "memory_optimizer_state": "What the optimizer keeps from step to step, such as Adam's two moments.",
    "memory_activations": "What the forward pass makes, with its inputs and autocast's copies of the weights.",
    "memory_temporaries": "Made and freed within the backward pass or the optimizer's step.",
    "memory_leak": "From places in the program that hold more at the start of every step.",
    "memory_other": "Buffers, libraries' workspaces, and what the recording does not explain.",
    "reserved": "Memory that PyTorch has taken from the GPU: the tensors, and its cache of free blocks.",
    "analysed_rank": "The step, findings and hotspots are those of one typical rank.",
    "straggler": "A rank that keeps reaching the collectives late, so that the others wait.",
    "communication": "Time in collectives, whether or not computation hides it.",
    "exposed": "Communication with no computation beside it, which lengthens the step.",
    "waiting": "The part of communication that is spent waiting for a slower rank to arrive.",
    "transfer": "One call's time on the rank that came last, and so did not wait. With one rank's trace, it includes "
    "the waiting.",
    "bus_bandwidth": "The bytes that each rank's link carries, divided by the transfer's time. Compare it with "
    "the link's speed.",
    "throughput": "The parameter's value divided by the step time. With batch size, it is samples per second.",
}
