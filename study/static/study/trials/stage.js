// The trial's screen: its phases, its canvas and its answer buttons.
import { config } from "./config.js";
import { computeCanvasBox, computeLayout } from "./layout.js";
import { getElement, showScreen, waitForButton } from "./screens.js";

const stage = getElement("stage");
const canvas = stage.querySelector("canvas");
const context = canvas.getContext("2d");
export const answerButtons = [...stage.querySelectorAll(".answer")];

let imageSize = config.imageSizes[0];

export function showStage({ width, height } = imageSize) {
  imageSize = { width, height };
  showScreen("stage").focus();
  applyLayout();
}

export function setPhase(phase) {
  stage.dataset.phase = phase;
  const canAnswer = phase === "choice" || (phase === "exposure" && config.earlyAnswers);
  for (const button of answerButtons) button.disabled = !canAnswer;
  getElement("withdraw-button").disabled = phase === "fixation" || phase === "exposure";
}

// Fit the canvas and the buttons to the window, and return the layout.
export function applyLayout() {
  const layout = computeLayout(imageSize);
  const { ratio, width, height, top, lefts } = layout;
  const box = computeCanvasBox(layout);
  for (const [name, value] of Object.entries(box)) canvas.style[name] = `${value}px`;
  canvas.width = Math.round(box.width * ratio);
  canvas.height = Math.round(box.height * ratio);
  for (const [name, value] of Object.entries({ width, height, top })) {
    stage.style.setProperty(`--${name}`, `${value / ratio}px`);
  }
  for (const [index, left] of lefts.entries()) {
    answerButtons[index].style.left = `${left / ratio}px`;
  }
  return layout;
}

export function drawImages(images, layout) {
  const { ratio, width, height, top, lefts } = layout;
  const box = computeCanvasBox(layout);
  const y = top - Math.round(box.top * ratio);
  context.imageSmoothingEnabled = false;
  for (const [index, left] of lefts.entries()) {
    context.drawImage(images[index], left - Math.round(box.left * ratio), y, width, height);
  }
}

export function clearCanvas() {
  context.clearRect(0, 0, canvas.width, canvas.height);
}

export async function showFeedback(correctAnswer, isCorrect, signal) {
  const correctButton = answerButtons.find((button) => button.value === correctAnswer);
  correctButton.classList.add("real");
  setPhase(isCorrect ? "correct" : "wrong");
  showStage();
  try {
    await waitForButton(stage.querySelector(".below"), signal);
  } finally {
    correctButton.classList.remove("real");
    setPhase("waiting");
  }
}

addEventListener("resize", () => {
  if (stage.dataset.phase !== "exposure") applyLayout();
});
