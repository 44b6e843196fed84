// Tensors as typed arrays.

/**
 * @typedef {Float64Array | Float32Array | BigInt64Array | Int32Array | Int16Array | Int8Array
 *   | Uint16Array | Uint8Array} TypedArray
 */

// Halves travel as their bits, and a complex number as its real part and then its imaginary part.
/** @type {Record<string, {new (bytes: ArrayBuffer): TypedArray, BYTES_PER_ELEMENT: number}>} */
export const ARRAYS = {
  complex128: Float64Array,
  complex64: Float32Array,
  float64: Float64Array,
  float32: Float32Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  int64: BigInt64Array,
  int32: Int32Array,
  int16: Int16Array,
  int8: Int8Array,
  uint8: Uint8Array,
  bool: Uint8Array,
};

/** @type {(size: number, multiple: number) => number} */
export const roundUp = (size, multiple) => Math.ceil(size / multiple) * multiple;

/** @type {(dtype: string, shape: number[]) => number} The length of a tensor's typed array. */
export const lengthOf = (dtype, shape) =>
  shape.reduce((count, size) => count * size, dtype.startsWith("complex") ? 2 : 1);

/** @type {(dtype: string, shape: number[]) => number} */
export const bytesOf = (dtype, shape) => lengthOf(dtype, shape) * ARRAYS[dtype].BYTES_PER_ELEMENT;

/** @type {(name: string) => string} */
export const quoted = (name) => JSON.stringify(name);
