from django.db import migrations


def give_bonus(apps, _):
    for account in apps.get_model("game", "Account").objects.all():
        account.gold += 10
        account.save()


class Migration(migrations.Migration):
    dependencies = (("game", "0001_initial"),)
    operations = (migrations.RunPython(give_bonus),)
