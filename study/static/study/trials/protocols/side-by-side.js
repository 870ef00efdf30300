// The entry point of a side-by-side study's page. See also study/protocols/side_by_side.py.
import { config } from "../config.js";
import { startStudy } from "../main.js";
import { answerButtons, setPhase } from "../stage.js";

const [leftButton, rightButton] = answerButtons;
leftButton.prepend("← ");
rightButton.append(" →");

startStudy({
  imageCount: 2,
  answersByKey: { ArrowLeft: "left", ArrowRight: "right" },

  // Run from the end of the fixation until the images are gone, and return their timings.
  async presentImages(images, player, collector) {
    await player.showImages(images);
    if (config.earlyAnswers) collector.collectAnswer(player.clock.tickTime);
    await player.waitForDuration(config.exposureMs, () => collector.hasAnswer);
    setPhase("choice");
    return player.hideImages();
  },

  getCorrectAnswer: (answer, isCorrect) => (isCorrect === (answer === "left") ? "left" : "right"),
});
