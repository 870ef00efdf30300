"""What a participant's browser sends. Each recorded field is declared here."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_TEXT_LENGTH = 200
MAX_ANSWERS_PER_MESSAGE = 100
# PostgreSQL cannot store NUL, and no id has a control character.
Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH, pattern=r"^[^\x00-\x1f]*$")]
Milliseconds = Annotated[float, Field(ge=0, le=1e10)]
RandomKey = Annotated[str, Field(pattern=r"^[\w-]{16,64}$")]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class EnrolmentRequest(Message):
    # The recruiting service's parameters from the link.
    query: dict[Text, Text] = Field({}, max_length=50)
    # Drawn by the browser. It stands in for an id, so that a retry or a reload is no new person.
    key: RandomKey
    # Drawn by the browser at enrolment. Withdrawal requires it, because an id is no secret.
    withdrawal_secret: RandomKey | None = None
    study_pass: Text = ""
    consent: bool = False
    digits: Text = ""


class Answer(Message):
    position: int = Field(ge=0)
    chosen_side: Literal["left", "right", ""] = ""
    interruption: Literal["hidden", "resized", "zoomed", "stalled", "unloadable", ""] = ""
    # From the first frame that showed the images to the first that did not.
    exposure_ms: Milliseconds | None = None
    longest_frame_ms: Milliseconds | None = None
    # From the moment that a choice was offered.
    response_ms: Milliseconds | None = None
    # Device pixels for each image pixel, along one side.
    scale: int | None = Field(None, ge=1, le=1000)
    device_pixel_ratio: float | None = Field(None, gt=0, le=1000)

    @model_validator(mode="after")
    def _chosen_or_interrupted(self) -> "Answer":
        if bool(self.chosen_side) == bool(self.interruption):
            raise ValueError("give either a side or an interruption")
        return self


class SyncRequest(Message):
    # Drawn anew by each page load.
    visit: RandomKey
    # Asks for the run to be issued to `visit`. It is repeated while the response says `waiting`.
    resume: bool = False
    # States that `visit` shows no trial beyond `shown`, so the others can go to another visit.
    close: bool = False
    # Ends the run, because the participant cannot get a window that fits the images.
    screen_out: bool = False
    # How many trials the browser has begun to show.
    shown: int = Field(0, ge=0)
    answers: list[Answer] = Field([], max_length=MAX_ANSWERS_PER_MESSAGE)
