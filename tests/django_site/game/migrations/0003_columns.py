from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("game", "0002_bonus"),)
    operations = (
        migrations.AddField("account", "title", models.CharField(max_length=10, default="new")),
        migrations.AddField("account", "seen", models.DateTimeField(null=True)),
        migrations.AddField("trade", "fee", models.IntegerField(db_default=1)),
    )
