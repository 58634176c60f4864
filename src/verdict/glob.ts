export type TextTest = (text: string) => boolean;

export function isGlob(pattern: string): boolean {
  return pattern.includes('*');
}

/** `*` matches any run of characters. Not a RegExp, which a long name from a request could make backtrack. */
export function compileGlob(pattern: string): TextTest {
  if (!isGlob(pattern)) return (text) => text === pattern;
  const middle = pattern.split('*');
  const first = middle.shift() as string;
  const last = middle.pop() as string;
  return (text) => {
    if (!text.startsWith(first)) return false;
    let at = first.length;
    for (const part of middle) {
      const found = text.indexOf(part, at);
      if (found < 0) return false;
      at = found + part.length;
    }
    return text.length - at >= last.length && text.endsWith(last);
  };
}

export function compileGlobs(patterns: readonly string[]): TextTest {
  const exact = new Set(patterns.filter((pattern) => !isGlob(pattern)));
  const globs = patterns.filter(isGlob).map(compileGlob);
  return (text) => exact.has(text) || globs.some((test) => test(text));
}
