"""As the first two migrations leave them. The later ones stand by themselves."""

from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.db.models.functions import Lower, Now, Upper


class Account(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True)
    name = models.CharField(max_length=20)
    gold = models.PositiveBigIntegerField(db_default=100)
    profile = models.JSONField(null=True, blank=True)
    joined = models.DateTimeField(db_default=Now(), editable=False)
    tax = models.GeneratedField(
        expression=F("gold") / 10, output_field=models.BigIntegerField(), db_persist=True
    )

    class Meta:
        indexes = (models.Index(Upper("name"), name="account_by_name"),)
        constraints = (
            models.UniqueConstraint(Lower("name"), name="one_name"),
            models.CheckConstraint(condition=Q(name__regex="^[A-Za-z0-9 ]+$"), name="plain_name"),
            models.CheckConstraint(
                condition=Q(profile__has_key="level") | Q(profile__isnull=True), name="has_level"
            ),
        )


class Trade(models.Model):
    buyer = models.ForeignKey(Account, models.CASCADE, db_column="buyer")
    amount = models.IntegerField()
