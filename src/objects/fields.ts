import * as z from 'zod';

// The parts that schemas are made of. Charts leave keys empty and the API server writes null for some, so each part reads
// null as absent. The types leave null out, or every object that is built here would have to allow for it too.

function nullAsAbsent<Schema extends z.ZodType>(schema: Schema): Schema {
  return z.preprocess((value) => value ?? undefined, schema) as unknown as Schema;
}

export function optional<Schema extends z.ZodType>(schema: Schema) {
  return nullAsAbsent(schema.optional());
}

export const text = optional(z.string());
export const whole = optional(z.number());
export const flag = optional(z.boolean());

/** Parsing fills in an absent list, map or section as an empty one. */
export function list<Schema extends z.ZodType>(schema: Schema) {
  return nullAsAbsent(z.array(schema).default(() => []));
}

export const textMap = nullAsAbsent(
  z
    .record(
      z.string(),
      z.preprocess((value: string) => value ?? '', z.string()),
    )
    .default(() => ({})),
);

export function orEmpty<Schema extends z.ZodType>(schema: Schema) {
  return nullAsAbsent(schema.prefault({} as z.input<Schema>));
}

export function section<Shape extends z.ZodRawShape>(shape: Shape) {
  return orEmpty(z.object(shape));
}

/** Parsing drops these fields as it drops unknown ones. They are large or many, and are read from raw objects only. */
export function dropping<Shape extends z.ZodRawShape, Key extends keyof Shape>(
  { shape }: z.ZodObject<Shape>,
  ...keys: Key[]
) {
  const kept = Object.entries(shape).filter(([key]) => !keys.includes(key as Key));
  return z.object(Object.fromEntries(kept)) as unknown as z.ZodType<
    z.output<z.ZodObject<Omit<Shape, Key>>>,
    z.input<z.ZodObject<Shape>>
  >;
}
