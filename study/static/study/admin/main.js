import { scheduleRefresh } from "./auto_refresh.js";
import { checkSession } from "./session.js";
import { initialiseUploadForm } from "./upload.js";

addEventListener("submit", (event) => {
  const form = event.target;
  const needsSession = form.method === "post" && form.id !== "logout-form";
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) event.preventDefault();
  else if (needsSession && checkSession() !== "connected") event.preventDefault();
});

// Scales by a whole number of device pixels, because interpolation would smooth the perturbation.
function applyZoom() {
  const requestedZoom = Number(document.getElementById("zoom")?.value ?? 1);
  const scale = Math.max(1, Math.round(requestedZoom * devicePixelRatio)) / devicePixelRatio;
  for (const image of document.querySelectorAll("img.pixel-exact")) {
    image.style.width = `${image.getAttribute("width") * scale}px`;
    image.style.height = `${image.getAttribute("height") * scale}px`;
  }
}
applyZoom();
addEventListener("resize", applyZoom);
document.getElementById("zoom")?.addEventListener("change", applyZoom);

scheduleRefresh();
document.querySelectorAll("form#upload").forEach(initialiseUploadForm);
