// Reports an expired session or an unreachable server before a form submission loses its input.
const banner = document.getElementById("connection");

// `state` is "connected", "signed-out", "offline" or "not-found".
export function showConnectionState(state) {
  banner.hidden = state === "connected";
  for (const message of banner.children) message.hidden = message.dataset.state !== state;
}

// Returns the connection state, and updates the CSRF token of every form: signing in rotates it.
export function checkSession() {
  const request = new XMLHttpRequest();
  let state = "offline";
  try {
    // Synchronous, because a submit event can be cancelled only during its dispatch.
    request.open("GET", banner.dataset.url, false);
    request.send();
    if (request.status === 401) state = "signed-out";
    if (request.status === 200) {
      const { csrf_token: token } = JSON.parse(request.responseText);
      for (const input of document.getElementsByName("csrfmiddlewaretoken")) input.value = token;
      state = "connected";
    }
  } catch (error) {
    console.warn("The session check failed.", error);
  }
  showConnectionState(state);
  return state;
}
