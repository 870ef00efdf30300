// A classic script, for a browser that could not load or parse the modules.
// biome-ignore lint/complexity/useArrowFunction: such a browser may not parse arrow functions.
addEventListener("load", function () {
  if (document.body.getAttribute("data-screen")) return;
  document.getElementById("loading").hidden = true;
  document.getElementById("unsupported").hidden = false;
});
