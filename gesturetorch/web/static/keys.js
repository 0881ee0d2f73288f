// Name key presses as the command table does, on any keyboard layout.

const US_PUNCTUATION = { BracketLeft: "[", BracketRight: "]", Comma: ",", Period: "." };

/** A non-Latin letter stands for the character at its position on the US layout. */
function getCharacter({ key, code }) {
  if (!/^[\p{L}\p{M}]+$/u.test(key) || /^[a-z]+$/i.test(key)) return key.toLowerCase();
  return code.match(/^(?:Key|Digit)(.)$/)?.[1].toLowerCase() ?? US_PUNCTUATION[code] ?? key;
}

/** Return a name such as "ctrl+shift+z". Shift counts only where it does not pick the character. */
export function getKeyName(event) {
  const key = getCharacter(event);
  const control = (event.ctrlKey || event.metaKey) && !event.altKey;
  if (event.altKey && /^([a-z]|arrow.*)$/.test(key)) return "";
  const shift = event.shiftKey && /^[a-z]+$/.test(key);
  return `${control ? "ctrl+" : ""}${shift ? "shift+" : ""}${key}`;
}

/** Whether the focused control handles this key itself. */
export function isHandledByTarget({ target }, keyName) {
  if (target.matches("input[type=range]")) return keyName.startsWith("arrow");
  return target.matches("button:focus-visible") && ["enter", " "].includes(keyName);
}
