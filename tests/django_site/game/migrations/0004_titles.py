from django.db import migrations, models


def give_titles(apps, _):
    apps.get_model("game", "Account").objects.filter(gold__gt=120).update(title="rich", level=2)


class Migration(migrations.Migration):
    dependencies = (("game", "0003_columns"),)
    operations = (
        migrations.AddField("account", "level", models.IntegerField(default=1)),
        migrations.RunPython(give_titles),
    )
