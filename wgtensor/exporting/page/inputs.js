// Checks a call's arguments, and finds its sizes from them.

import { ARRAYS, bytesOf, lengthOf, quoted, roundUp } from "./arrays.js";
import { PLAN } from "./plan.js";

/** @import { Input } from "./plan.js" */
/** @import { TypedArray } from "./arrays.js" */
/** @typedef {TypedArray | GPUBuffer | undefined} Given */
/** @typedef {Map<string, {value: number, origin: string}>} Sizes */

const LARGEST_SIZE = 2 ** 31 - 1;
/** @type {Record<string, string>} A further kind of array that each of these takes. */
const OTHER_KINDS = { int64: "Int32Array", uint8: "Uint8ClampedArray", float16: "Float16Array" };

/** @type {(value: unknown) => string} It knows an array from another frame too. */
const kindOf = (value) => Object.prototype.toString.call(value).slice("[object ".length, -1);

/** @type {(number: number) => string} */
export const labelOf = (number) => `${quoted(PLAN.inputs[number].name)} (input ${number})`;

/** @param {unknown[]} args The inputs, in order or in one object, and then perhaps the sizes. */
export function checkedCall(args) {
  const isByName = kindOf(args[0]) === "Object" && PLAN.inputs.length > 0;
  const hasSizes = args.length > +isByName && kindOf(args.at(-1)) === "Object";
  const listed = hasSizes ? args.slice(0, -1) : args;
  if (listed.length !== (isByName ? 1 : PLAN.inputs.length)) {
    const names = PLAN.inputs.map((input) => quoted(input.name)).join(", ");
    throw new TypeError(
      `the model takes ${PLAN.inputs.length} inputs, not ${listed.length}: ${names}`,
    );
  }
  const names = PLAN.inputs.map((input) => input.name);
  const named = isByName ? entriesAmong(args[0], names, "input") : undefined;
  const given = names.map((name, n) => ofRightKind(named ? named.get(name) : listed[n], n));
  const sizes = sizesFrom(given, entriesAmong(hasSizes ? args.at(-1) : {}, PLAN.sizes, "size"));
  return {
    contents: given.map((each, n) => each && contentOf(each, PLAN.inputs[n].dtype)),
    sizes: PLAN.sizes.map((name) => sizes.get(name)?.value ?? 0),
    described: described(sizes, PLAN.sizes),
  };
}

/** @type {(object: unknown, names: string[], what: string) => Map<string, unknown>} */
function entriesAmong(object, names, what) {
  const entries = new Map(Object.entries(/** @type {object} */ (object)));
  for (const name of entries.keys()) {
    if (!names.includes(name)) {
      const known = names.map(quoted).join(", ") || "none";
      throw new TypeError(`the model has no ${what} ${quoted(name)}; it has ${known}`);
    }
  }
  return entries;
}

/** @type {(given: unknown, number: number) => Given} */
function ofRightKind(given, number) {
  const { dtype, isUsed } = PLAN.inputs[number];
  if (given === undefined && !isUsed) return given;
  if (given === undefined) throw new TypeError(`${labelOf(number)} is missing`);
  if (given instanceof GPUBuffer) {
    if (given.usage & GPUBufferUsage.COPY_SRC) return given;
    throw new TypeError(`${labelOf(number)} is a buffer without the usage COPY_SRC`);
  }
  const kinds = [ARRAYS[dtype].name, OTHER_KINDS[dtype]].filter(Boolean);
  if (kinds.includes(kindOf(given))) return /** @type {TypedArray} */ (given);
  throw new TypeError(
    `${labelOf(number)} must be of type ${kinds.join(", ")} or GPUBuffer, not ${kindOf(given)}`,
  );
}

/** @type {(given: Given[], chosen: Map<string, unknown>) => Sizes} */
function sizesFrom(given, chosen) {
  /** @type {Sizes} */
  const sizes = new Map();
  for (const [name, value] of chosen) {
    if (typeof value !== "number" || !Number.isInteger(value) || value < 0) {
      throw new RangeError(`the size ${quoted(name)} must be a whole number, not ${String(value)}`);
    }
    sizes.set(name, { value, origin: "as given" });
  }
  for (let found = -1; found < sizes.size; ) {
    found = sizes.size;
    given.forEach((each, number) => {
      if (each) learnFrom(each, number, sizes);
    });
  }
  for (const [number, name] of PLAN.sizes.entries()) {
    if (!sizes.has(name) && PLAN.formulas.some(([kind, a]) => kind === "size" && a === number)) {
      const users = [...given.keys()].filter((n) => PLAN.inputs[n].shape.includes(name));
      throw new TypeError(
        `the length of ${users.map(labelOf).join(" and ")} does not tell the size ${quoted(name)}; ` +
          `give it after the inputs, as in {${quoted(name)}: 2}`,
      );
    }
    if ((sizes.get(name)?.value ?? 0) > LARGEST_SIZE) {
      throw new RangeError(`the size ${quoted(name)} passes the limit of ${LARGEST_SIZE}`);
    }
  }
  return sizes;
}

/**
 * Take a size from an input that has only one unknown, or check an input that has none.
 * @type {(given: TypedArray | GPUBuffer, number: number, sizes: Sizes) => void}
 */
function learnFrom(given, number, sizes) {
  const { dtype, shape } = PLAN.inputs[number];
  const names = shape.filter((size) => typeof size === "string");
  const unknown = names.filter((name) => !sizes.has(name));
  const known = shape.map((x) => (typeof x === "number" ? x : (sizes.get(x)?.value ?? 1)));
  const isBuffer = given instanceof GPUBuffer;
  const [unit, length] = isBuffer ? ["bytes", given.size] : ["elements", given.length];
  const each = (isBuffer ? bytesOf : lengthOf)(dtype, known);
  const wanted = isBuffer ? roundUp(each, 4) : each;
  /** @type {(needed: string) => RangeError} */
  const refusal = (needed) => {
    const parts = dtype.startsWith("complex") ? ", and each number has two parts" : "";
    const where = described(sizes, [...new Set(names)]);
    return new RangeError(
      `${labelOf(number)} needs ${needed} ${unit}, not ${length}: ` +
        `its shape is [${shape.join(", ")}]${parts}${where && `, with ${where}`}`,
    );
  };
  if (!unknown.length || !each) {
    if (length !== wanted) throw refusal(`${wanted}`);
  } else if (new Set(unknown).size === 1 && each === wanted) {
    const value = Math.round((length / each) ** (1 / unknown.length));
    if (each * value ** unknown.length !== length) throw refusal([each, ...unknown].join(" * "));
    sizes.set(unknown[0], { value, origin: `from ${quoted(PLAN.inputs[number].name)}` });
  }
}

/** @type {(sizes: Sizes, names: string[]) => string} */
function described(sizes, names) {
  const known = [...sizes].filter(([name]) => names.includes(name));
  return known.map(([name, { value, origin }]) => `${name} = ${value} ${origin}`).join(", ");
}

/** @type {(given: TypedArray | GPUBuffer, dtype: string) => Uint8Array | GPUBuffer} */
function contentOf(given, dtype) {
  if (given instanceof GPUBuffer) return given;
  let array = given;
  if (dtype === "bool") array = /** @type {Uint8Array} */ (given).map(Math.sign);
  if (dtype === "int64" && kindOf(given) === "Int32Array") {
    const narrow = /** @type {Int32Array} */ (given);
    array = new Int32Array(2 * narrow.length);
    for (let n = 0; n < narrow.length; n++) {
      array[2 * n] = narrow[n];
      array[2 * n + 1] = narrow[n] >> 31;
    }
  }
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}
