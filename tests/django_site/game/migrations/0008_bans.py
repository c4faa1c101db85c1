from django.db import migrations, models

BAN_ON_RENAME = """
CREATE FUNCTION ban() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO game_ban (account_id, reason) VALUES (NEW.id, 'renamed'); RETURN NULL; END $$;
CREATE TRIGGER ban AFTER UPDATE OF name ON game_account FOR EACH ROW EXECUTE FUNCTION ban()"""


class Migration(migrations.Migration):
    dependencies = (("game", "0007_constraints"),)
    operations = (
        migrations.CreateModel(
            "Ban",
            [
                ("id", models.BigAutoField(primary_key=True)),
                ("account", models.ForeignKey("game.Account", models.CASCADE)),
                ("reason", models.TextField()),
            ],
        ),
        migrations.RunSQL(BAN_ON_RENAME),
    )
