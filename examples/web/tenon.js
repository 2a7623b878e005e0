// Calls a library that was built with `--triple wasm32-wasi -o NAME.wasm`. A tensor is {data, shape}, where `data` is a
// typed array. It works in a page, in a worker and in Node.

const TYPES = [
  [Float32Array, 2, 32], [Float64Array, 2, 64],
  [Int8Array, 0, 8], [Int16Array, 0, 16], [Int32Array, 0, 32], [BigInt64Array, 0, 64],
  [Uint8Array, 1, 8], [Uint16Array, 1, 16], [Uint32Array, 1, 32], [BigUint64Array, 1, 64],
  [Uint8Array, 6, 8], [Uint16Array, 2, 16], [Uint16Array, 4, 16], // Results of bool, float16 and bfloat16, as their bits.
];

// Where the fields of a TenonTensor lie, with 32-bit pointers.
const DATA = 0, DEVICE = 4, RANK = 12, CODE = 16, BITS = 17, LANES = 18, SHAPE = 20, TENSOR_BYTES = 40;

// The library is given an empty environment, and no files.
function system(memory) {
  const BAD_DESCRIPTOR = 8;
  const known = {
    environ_get: () => 0,
    environ_sizes_get(count, bytes) {
      for (const place of [count, bytes]) memory().setUint32(place, 0, true);
      return 0;
    },
  };
  return { wasi_snapshot_preview1: new Proxy(known, { get: (_, name) => known[name] ?? (() => BAD_DESCRIPTOR) }) };
}

// `bytes` are those of the .wasm file, and `prefix` is the library's name. Returns call(name, ...tensors), which gives
// an array of the results, or throws the library's message.
export async function load(bytes, prefix) {
  // A view ends when the memory grows, so each use takes a new one.
  const memory = () => new DataView(library.memory.buffer);
  const library = (await WebAssembly.instantiate(bytes, system(memory))).instance.exports;
  library._initialize();

  function copyIn(array, owned) {
    const address = library.malloc(array.byteLength + 1) >>> 0;
    if (!address) throw new RangeError("out of memory");
    owned.push(address);
    new Uint8Array(library.memory.buffer, address).set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
    return address;
  }

  function pass({ data, shape }, owned) {
    const [, code, bits] = TYPES.find(([Type]) => data instanceof Type);
    if (data.length !== shape.reduce((count, size) => count * size, 1))
      throw new RangeError(`${data.length} elements do not fill the shape [${shape}]`);
    const tensor = new DataView(new ArrayBuffer(TENSOR_BYTES));
    tensor.setUint32(DATA, copyIn(data, owned), true);
    tensor.setInt32(DEVICE, 1, true);
    tensor.setInt32(RANK, shape.length, true);
    tensor.setUint8(CODE, code);
    tensor.setUint8(BITS, bits);
    tensor.setUint16(LANES, 1, true);
    tensor.setUint32(SHAPE, copyIn(BigInt64Array.from(shape, BigInt), owned), true);
    return copyIn(tensor, owned);
  }

  function take(tensor) {
    const view = memory(), pointer = (field) => view.getUint32(tensor + field, true);
    const shape = Array.from(new BigInt64Array(view.buffer, pointer(SHAPE), view.getInt32(tensor + RANK, true)), Number);
    const [Type] = TYPES.find(([, code, bits]) => code === view.getUint8(tensor + CODE) && bits === view.getUint8(tensor + BITS));
    const data = new Type(view.buffer, pointer(DATA), shape.reduce((count, size) => count * size, 1)).slice();
    library[`${prefix}_release`](tensor);
    return { data, shape };
  }

  function lastError() {
    const text = new Uint8Array(library.memory.buffer, library[`${prefix}_error`]() >>> 0);
    return new Error(new TextDecoder().decode(text.subarray(0, text.indexOf(0))));
  }

  // The C function takes the arguments, a zeroed tensor for each result, and a context.
  return function call(name, ...tensors) {
    const entry = library[`${prefix}_${name}`], owned = [];
    try {
      const inputs = tensors.map((tensor) => pass(tensor, owned));
      const results = Array.from({ length: entry.length - inputs.length - 1 }, () => copyIn(new Uint8Array(TENSOR_BYTES), owned));
      if (entry(...inputs, ...results, 0)) throw lastError();
      return results.map(take);
    } finally {
      owned.forEach((address) => library.free(address));
    }
  };
}
