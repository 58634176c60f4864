import { OPEN_ARRAY, OPEN_OBJECT, QUOTE, Scanner } from './scan.ts';

/** A Go type, as far as it decides what JSON can be decoded into it. `bytes` is base64. */
export type GoType = Scalar | { list: GoType } | { map: GoType } | Struct;
type Scalar = 'string' | 'bytes' | 'bool' | 'int32' | 'int64';

export interface Struct {
  fields: Record<string, GoType>;
  /** A null resets a pointer, and leaves a plain struct as it is. */
  pointer?: boolean;
  /** Its values are checked, and not built. */
  unread?: boolean;
  /** The field that a key stands for, where it is not that key itself. */
  fieldOf?(key: string): string;
}

export interface Decoded {
  /** The scalars and structs. A scalar that was only ever given with the wrong type is null. */
  value: unknown;
  /** Go would report an error, though it goes on to read the rest. */
  mistyped: boolean;
}

const NULL = 0x6e;

/** Go takes no fraction and no exponent for an integer, even where the value is whole. */
function isInteger(text: string, bits: number): boolean {
  return /^-?\d{1,19}$/.test(text) && BigInt.asIntN(bits, BigInt(text)) === BigInt(text);
}

/** Node decodes leniently; Go wants the standard alphabet and padding, and skips line breaks. */
function isBase64(text: string): boolean {
  const joined = text.replace(/[\r\n]/g, '');
  return joined.length % 4 === 0 && !/[^A-Za-z0-9+/]/.test(joined.replace(/={1,2}$/, ''));
}

const FITS: Record<Scalar, (first: number, text: () => string) => boolean> = {
  string: (first) => first === QUOTE,
  bytes: (first, text) => first === QUOTE && isBase64(JSON.parse(text())),
  bool: (first) => first === 0x74 || first === 0x66,
  int32: (_first, text) => isInteger(text(), 32),
  int64: (_first, text) => isInteger(text(), 64),
};

class Decoder {
  mistyped = false;
  readonly #json: Scanner;

  constructor(json: Scanner) {
    this.#json = json;
  }

  /** `before` is what an earlier member with the same key left here. */
  value(type: GoType, before: unknown, depthLeft: number, build: boolean): unknown {
    const json = this.#json;
    const { first } = json;
    if (first === NULL) {
      json.skip(depthLeft);
      return type === 'bytes' || (typeof type === 'object' && 'fields' in type && type.pointer) ? undefined : before;
    }
    if (typeof type === 'string') return this.#scalar(type, before, depthLeft, build);
    if (first !== ('list' in type ? OPEN_ARRAY : OPEN_OBJECT)) {
      json.skip(depthLeft);
      this.mistyped = true;
      return before;
    }
    if ('fields' in type) return this.#struct(type, before, depthLeft - 1, build && !type.unread);
    json.each(() => this.value('list' in type ? type.list : type.map, undefined, depthLeft - 1, false));
    return undefined;
  }

  #scalar(type: Scalar, before: unknown, depthLeft: number, build: boolean): unknown {
    const json = this.#json;
    const { first } = json;
    const start = json.skip(depthLeft);
    if (FITS[type](first, () => json.textFrom(start))) return build ? JSON.parse(json.textFrom(start)) : undefined;
    this.mistyped = true;
    return before ?? null;
  }

  #struct({ fields, fieldOf }: Struct, before: unknown, depthLeft: number, build: boolean): unknown {
    const members = (before ?? {}) as Record<string, unknown>;
    this.#json.each((key) => {
      const field = fieldOf?.(key) ?? key;
      if (Object.hasOwn(fields, field))
        members[field] = this.value(fields[field] as GoType, members[field], depthLeft, build);
      else this.#json.skip(depthLeft);
    });
    return members;
  }
}

/**
 * Reads JSON as the API server does. Keys are case-sensitive, every occurrence of a repeated key must have the right
 * type, and a repeated struct is merged. Throws a SyntaxError on malformed JSON.
 */
export function decodeAsGo(bytes: Buffer, type: Struct, maxDepth: number): Decoded {
  const json = new Scanner(bytes);
  const decoder = new Decoder(json);
  const value = decoder.value(type, undefined, maxDepth, true);
  json.expectEnd();
  return { value, mistyped: decoder.mistyped };
}
