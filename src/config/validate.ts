import { z } from 'zod';

/** `safeParse` for a value from a file. zod overflows the stack on some hundred thousand faults under one key. */
export function validate<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  context?: Parameters<Schema['safeParse']>[1],
): z.ZodSafeParseResult<z.output<Schema>> {
  try {
    return schema.safeParse(value, context);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    return z.never('too many values are wrong to list them. Check that this is the right file.').safeParse(value);
  }
}
