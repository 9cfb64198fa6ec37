"""The pieces of the model that training can leave out, to measure what each is worth."""

from carfluent_ros.vocabulary import StrEnum


class Piece(StrEnum):
    DEFORMATION = "deformation"
    MOTION = "motion"
    HMM = "hmm"
    VIEW_LOSS = "view-loss"
    STATUS_LOSS = "status-loss"
