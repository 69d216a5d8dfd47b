// Addresses are relative, so that a proxy can serve the page under any path.

const PATIENCE_MS = 30_000;

/** Gives `{ data }`, or `{ failure: { title, cause } }`. */
export async function get(resource, name) {
  const query = name === undefined ? "" : `?${new URLSearchParams({ name })}`;
  try {
    const response = await fetch(`api/${resource}${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const body = await response.json();
    return response.ok ? { data: body } : { failure: body };
  } catch (error) {
    return { failure: { title: "The dashboard's own process does not answer", cause: error.message } };
  }
}
