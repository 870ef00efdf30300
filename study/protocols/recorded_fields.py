"""What a trial records. The request schema, the model and the exports are derived from it."""

from typing import Annotated, Literal, get_args

from pydantic import BaseModel, Field

from study.protocols import PROTOCOLS

_ANSWERS = [answer for protocol in PROTOCOLS.values() for answer in protocol.answers]
Milliseconds = Annotated[float | None, Field(ge=0, le=1e10)]


class RecordedFields(BaseModel):
    """The values that the browser reports. Each description is its entry in the codebook."""

    chosen_side: str = Field(
        "", pattern=f"^({'|'.join(_ANSWERS)})?$", description="The side that was picked as real."
    )
    # The server itself records "moved" and "reloaded".
    interruption: Literal["hidden", "resized", "zoomed", "stalled", "unloadable", ""] = Field(
        "", description="hidden, moved, reloaded, resized, stalled, unloadable or zoomed."
    )
    # From the first frame that showed the images to the first that did not.
    exposure_ms: Milliseconds = Field(
        None, description="How long the images were shown, by the browser's frame times."
    )
    longest_frame_ms: Milliseconds = Field(
        None, description="The longest gap between two frames of the exposure."
    )
    response_ms: Milliseconds = Field(
        None, description="From when the choice was offered until it was made."
    )
    scale: int | None = Field(
        None, ge=1, le=1000, description="Device pixels for each image pixel, along one side."
    )
    device_pixel_ratio: float | None = Field(
        None, gt=0, le=1000, description="Device pixels for each CSS pixel."
    )


def _get_column_type(annotation: object) -> type:
    return next((number for number in (int, float) if number in get_args(annotation)), str)


# Each column's type and description, in the order of the exports.
RECORDED_COLUMNS: dict[str, tuple[type, str]] = {
    "adversarial_side": (str, "left or right."),
    **{
        name: (_get_column_type(field.annotation), str(field.description))
        for name, field in RecordedFields.model_fields.items()
    },
}
