"""Give CUDA or HIP code for the fixes that also apply to a program without PyTorch."""

from kernelscope_analysis.platforms import Platform

_CUDA = {
    "launch_overhead": """\
cudaGraph_t graph;
cudaGraphExec_t step;
cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
launch_kernels(stream);  // once
cudaStreamEndCapture(stream, &graph);
cudaGraphInstantiate(&step, graph, nullptr, nullptr, 0);

cudaGraphLaunch(step, stream);  // for each step""",
    "host_sync": """\
// Work in one stream runs in order by itself. Wait only where the host reads a result:
cudaMemcpyAsync(pinned_result, result, bytes, cudaMemcpyDeviceToHost, stream);
cudaEventRecord(copied, stream);
launch_next_step(stream);
cudaEventSynchronize(copied);""",
    "pageable_copy": """\
cudaHostRegister(host, bytes, cudaHostRegisterDefault);  // once, for each buffer
cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream);""",
    "input_stall": """\
auto next = std::async(std::launch::async, prepare_input, step + 1);
run_step(current, stream);
current = next.get();""",
    "host_work": """\
auto pending = std::async(std::launch::async, host_work, data);  // collect it a step later""",
    "allocator_calls": """\
cudaMallocAsync(&buffer, bytes, stream);  // from a pool; or allocate once, before the loop
cudaFreeAsync(buffer, stream);""",
}


def native_code(cause: str, platform: Platform) -> str | None:
    code = _CUDA.get(cause)
    return code.replace("cuda", platform.runtime_prefix) if code and platform.runtime_prefix else None
