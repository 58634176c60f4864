/** The longest name that Kubernetes allows for most objects. */
const LONGEST_NAME = 253;

/** Makes text from a request or an engine safe for a log, a header or a terminal: one line, of bounded length. */
export function printable(text: string, maxLength = LONGEST_NAME): string {
  const cut = text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
  return cut.replace(/[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu, '\ufffd');
}
