export const config = JSON.parse(document.getElementById("config").textContent);

// Filled by startStudy with the declaration in protocols/.
export const protocol = {};

// A preview's token is in the URL's fragment, which reaches no log.
export const accessToken = new URLSearchParams(location.hash.slice(1)).get("pass") ?? "";

export function createRandomKey() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
