// HTTP requests. URLs are relative, so that they keep the key and a tunnel's port.

const DEFAULT_TIMEOUT_MS = 30_000;

/** No complete response arrived. The server may or may not have handled the request. */
export class ConnectionError extends Error {}

/** The server refused an edit, because the photo has changed since the page loaded it. */
export class ConflictError extends Error {}

/** The URL's key is not the server's, which means that the server has restarted. */
export class AccessError extends Error {}

async function fetchBlob(path, { timeoutMs = DEFAULT_TIMEOUT_MS, ...options } = {}) {
  let response, body;
  try {
    response = await fetch(path, { ...options, signal: AbortSignal.timeout(timeoutMs) });
    body = await response.blob();
  } catch (cause) {
    throw new ConnectionError("The server does not respond.", { cause });
  }
  if (response.ok) return body;
  const text = await body.text();
  if (response.status === 400) throw new Error(JSON.parse(text).error);
  if (response.status === 403) throw new AccessError(`The server has restarted. ${text}`);
  if (response.status === 409) throw new ConflictError(JSON.parse(text).error);
  throw new Error(`The server failed with HTTP ${response.status}. See its terminal.`);
}

export async function getJson(path, options) {
  return JSON.parse(await (await fetchBlob(path, options)).text());
}

export function postJson(path, body = {}, options = {}) {
  const headers = { "Content-Type": "application/json" };
  return getJson(path, { ...options, method: "POST", headers, body: JSON.stringify(body) });
}

export function getPhotoBlob(index, size, options) {
  return fetchBlob(`photos/${index}/${size}.jpg`, options);
}

export async function getPhotoBitmap(index, size, options) {
  return createImageBitmap(await getPhotoBlob(index, size, options));
}

/** Add a decoded `bitmap` to each patch of a photo's state. */
export async function decodePatches(state) {
  for (const patch of [state.mask, state.seeds].filter(Boolean)) {
    const bytes = Uint8Array.from(atob(patch.png), (character) => character.charCodeAt(0));
    patch.bitmap = await createImageBitmap(new Blob([bytes]));
  }
  return state;
}
