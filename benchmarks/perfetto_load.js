// Loads a trace into the WebAssembly build of Perfetto's trace processor, and prints how many slices it holds.
// Usage: node perfetto_load.js ENGINE_FOLDER TRACE
// ENGINE_FOLDER is the folder of Perfetto's UI that has engine_bundle.js.

const fs = require("node:fs");
const path = require("node:path");

const [folder, trace] = process.argv.slice(2);
const CHUNK_BYTES = 8 << 20;
// From Perfetto's trace_processor.proto: the methods, and the fields of TraceProcessorRpc.
const APPEND = 1, FINALIZE = 2, QUERY = 3;
const METHOD_FIELD = 2, DATA_FIELD = 101, QUERY_FIELD = 103;

const varint = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...varint(value >>> 7)]);
const field = (number, bytes) =>
  Buffer.concat([Buffer.from([...varint((number << 3) | 2), ...varint(bytes.length)]), bytes]);

// The bundle expects to be a web worker, which fetches its WebAssembly and talks through a message port.
class FileRequest {
  open(_, name) { this.response = fs.readFileSync(path.join(folder, name)); }
  send() {}
}
const worker = { location: { href: "file:///engine_bundle.js" } };
const source = fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8");
new Function("self", "WorkerGlobalScope", "XMLHttpRequest", "process", source)(worker, class {}, FileRequest);

const replies = [];
const port = { postMessage: (bytes) => replies.push(bytes) };
worker.onmessage({ data: port });

function call(method, ...fields) {
  port.onmessage({ data: field(1, Buffer.concat([Buffer.from([METHOD_FIELD << 3, method]), ...fields])) });
}

// The engine finishes starting in a promise.
setImmediate(() => {
  const file = fs.openSync(trace), chunk = Buffer.alloc(CHUNK_BYTES);
  for (let size; (size = fs.readSync(file, chunk)); ) call(APPEND, field(DATA_FIELD, chunk.subarray(0, size)));
  call(FINALIZE);
  call(QUERY, field(QUERY_FIELD, field(1, Buffer.from("select count(*) || ' slices' from slice"))));
  const slices = Buffer.concat(replies).toString("latin1").match(/[1-9]\d* slices/);
  if (!slices) throw new Error("Perfetto found nothing in the trace.");
  console.log(slices[0]);
});
