# ruff: noqa: F401
from study.models.images import ReleasedImage
from study.models.jobs import Job, Worker
from study.models.pairs import CalibrationPhoto, Evaluation, Pair, Photo, Setting
from study.models.participants import Participant, ScreenOut, Tally, Trial, Withdrawal
from study.models.studies import Study
