from django.db import models


class ReleasedImage(models.Model):
    """A stored image that lost a reference. It is deleted unless another reference remains."""

    # Not unique: a digest may be released again while an earlier row is being processed.
    digest = models.CharField(max_length=64)

    def __str__(self) -> str:
        return self.digest
