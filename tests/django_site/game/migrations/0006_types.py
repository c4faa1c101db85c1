from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("game", "0005_rename_and_drop"),)
    operations = (
        migrations.AlterField("trade", "amount", models.BigIntegerField()),
        migrations.AlterField(
            "account", "level", models.DecimalField(max_digits=4, decimal_places=1, default=1)
        ),
    )
