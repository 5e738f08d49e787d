"""Why an image that keeps the contract was decided as it was. Each hold has its own reason too."""

from enum import StrEnum


class Reason(StrEnum):
    OTHER_IMAGE_REJECTED = "other_image_rejected"
    OTHER_IMAGE_IN_REVIEW = "other_image_in_review"
    LOW_CONFIDENCE = "low_confidence"
    UNSEEN_SOURCE = "unseen_source"
    SPOT_CHECK = "spot_check"
