from django.db import migrations


class Migration(migrations.Migration):
    dependencies = (("game", "0004_titles"),)
    operations = (
        migrations.RenameField("account", "title", "rank"),
        migrations.RemoveField("account", "seen"),
    )
