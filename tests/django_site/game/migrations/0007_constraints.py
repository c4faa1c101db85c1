from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("game", "0006_types"),)
    operations = (
        migrations.AddConstraint(
            "trade", models.CheckConstraint(condition=models.Q(amount__gt=0), name="positive")
        ),
        migrations.AddConstraint(
            "account", models.UniqueConstraint(fields=("name", "rank"), name="one_rank")
        ),
    )
